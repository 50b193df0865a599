import type { IncomingHttpHeaders } from "node:http";
import { targetOf } from "../../net/destination.ts";
import { Refused } from "../../net/guard.ts";
import { limits } from "../../protocol/limits.ts";
import { secretCharsMin } from "../../protocol/text.ts";
import type { CredentialedWrite } from "../../protocol/trust.ts";
import type { Body } from "./body.ts";
import { type GitRequest, gitHeaders, type Push, readPush, unreadablePush } from "./git.ts";
import { formsOf, Swap } from "./swap.ts";
import { credentialsFor, repositoriesAt, type Terms } from "./terms.ts";

/** From the request that a sandbox made to the one that goes out. */

export interface Asked {
  readonly method: string;
  readonly url: URL;
  readonly headers: IncomingHttpHeaders;
  readonly body: Body;
}

export interface Outgoing {
  readonly headers: IncomingHttpHeaders;
  /** The ids of those that were added. */
  readonly credentials: string[];
  /** The forms in which their secrets went. */
  readonly sent: string[];
  /** One for each credential with which it would change something. */
  readonly writes: CredentialedWrite[];
  readonly push?: Push;
}

/** What a host may have been sent at any time, and so could send back. */
export function knownTo(terms: Terms, url: URL): string[] {
  const target = targetOf(url);
  const secrets = credentialsFor(terms, target.host).map(({ secret }) => secret);
  const tokens = repositoriesAt(terms, target).flatMap(({ token }) => token ?? []);
  return [...secrets, ...tokens].filter(({ length }) => length >= secretCharsMin).flatMap(formsOf);
}

export async function withSecrets(terms: Terms, asked: Asked): Promise<Outgoing> {
  const { url, body } = asked;
  const credentials = credentialsFor(terms, targetOf(url).host);
  const swap = new Swap(credentials);
  const headers = swap.headers(asked.headers);
  if (body.exists && !headers["content-encoding"] && credentials.some((credential) => credential.body))
    body.replace(swap.body(await body.read(limits.swapBodyBytesMax), headers["content-type"]));
  const used = [...swap.used];
  // A reply that came in pieces could bring back a secret in pieces.
  if (used.length > 0) delete headers.range;
  return {
    headers,
    credentials: used.map(({ id }) => id),
    sent: [...used.flatMap(({ secret }) => formsOf(secret)), ...swap.encoded],
    writes: onlyReads(asked) ? [] : used.map(({ id }) => writeOf(asked, id)),
  };
}

export async function withToken(terms: Terms, asked: Asked, { repository, isPush }: GitRequest): Promise<Outgoing> {
  const { id, token, branches } = repository;
  const push = isPush && (branches || terms.isGuarded) ? await pushOf(asked) : undefined;
  // Before a large push, git tries its credentials with one that has no commands.
  const writes = isPush && push?.refs.length !== 0 ? [{ ...writeOf(asked, id), refs: push?.refs }] : [];
  const headers = Object.fromEntries(Object.entries(asked.headers).filter(([name]) => gitHeaders.test(name)));
  if (!token) return { headers, credentials: [], sent: [], writes, push };
  const basic = Buffer.from(`x-access-token:${token}`).toString("base64");
  const authorized = { ...headers, authorization: `Basic ${basic}` };
  return { headers: authorized, credentials: [id], sent: [...formsOf(token), basic], writes, push };
}

async function pushOf({ headers, body }: Asked): Promise<Push> {
  // Far enough past the bound to see a packet that begins there.
  const push = headers["content-encoding"] ? undefined : readPush(await body.read(limits.pushCommandsBytesMax + 4));
  if (!push) throw unreadablePush();
  return push;
}

/** Some servers take their method from a header, or act on a body that comes with GET. */
function onlyReads({ method, headers, body }: Asked): boolean {
  const overrides = Object.keys(headers).some((name) => /^x.(http.)?method(.override)?$/.test(name));
  return ["GET", "HEAD", "OPTIONS"].includes(method) && !overrides && !body.exists;
}

function writeOf({ method, url: { origin, pathname } }: Asked, credential: string): CredentialedWrite {
  const url = `${origin}${pathname}`;
  if (url.length > limits.writeUrlCharsMax)
    throw new Refused(`the address of a write can have ${limits.writeUrlCharsMax} characters at most`);
  return { method, url, credential };
}
