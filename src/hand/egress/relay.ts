import { once } from "node:events";
import { type ClientRequest, type IncomingMessage, request, type ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { targetOf } from "../../net/destination.ts";
import { Refused } from "../../net/guard.ts";
import { agentHeader, agentHeaderOf } from "../../protocol/egress.ts";
import { codeOf, messageOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { repositoryName } from "../../protocol/repository.ts";
import { Body } from "./body.ts";
import { branchObjection, type GitRequest, gitRequestOf, type Push, rejectionOf } from "./git.ts";
import { type Asked, knownTo, type Outgoing, withSecrets, withToken } from "./outgoing.ts";
import { type Border, Passage, refusalOf } from "./passage.ts";
import { deliver, hopByHop, readableCodings } from "./reply.ts";
import type { Route } from "./routes.ts";
import { Scrubber } from "./scrub.ts";
import { blockOf, isNarrowed, repositoriesAt, type Terms, untrustedClause } from "./terms.ts";

export interface Exchange {
  readonly incoming: IncomingMessage;
  readonly response: ServerResponse;
  readonly url: URL;
  readonly route: Route;
}

/** The proxy sets these itself. The host is the one that was checked, whatever the client's own header says. */
const replaced = new Set(["host", "content-length", "expect", agentHeader]);

/** Carries one request that the proxy can read, and its reply. */
export async function relay(border: Border, { incoming, response, url, route }: Exchange): Promise<void> {
  const { method = "GET", socket: client } = incoming;
  const passage = new Passage(border, method, targetOf(url));
  const hangUp = () => passage.end();
  client.once("close", hangUp);
  using body = new Body(incoming, border.buffers);
  const headers = Object.entries(incoming.headers).filter(([name]) => !hopByHop.test(name) && !replaced.has(name));
  const asked = { method, url, headers: Object.fromEntries(headers), body };
  let outgoing: Outgoing | undefined;
  let sending: ClientRequest | undefined;
  try {
    const git = recognise(passage, asked);
    passage.check();
    const { terms } = passage;
    outgoing = await (git ? withToken(terms, asked, git) : withSecrets(terms, asked));
    const objection = git && outgoing.push && branchObjection(git.repository, outgoing.push);
    if (objection) throw new Refused(objection);

    client.setTimeout(0);
    await approve(passage, outgoing).finally(() => client.setTimeout(limits.egressIdleMs));
    const scrubber = new Scrubber([...outgoing.sent, ...knownTo(terms, url)]);
    sending = await send(passage, route, asked, outgoing, scrubber);
    const [reply] = (await once(sending, "response", { signal: passage.signal })) as [IncomingMessage];
    await deliver(passage, reply, response, scrubber);
  } catch (error) {
    // The server closed a connection that it had kept. Clients know what to do when that happens to their own.
    if (sending?.reusedSocket && codeOf(error) === "ECONNRESET" && !response.headersSent) client.destroy();
    // A download that the client gives up is no failure of the proxy's.
    else if (!client.destroyed) refuse(response, passage.fail(error), sending ? undefined : outgoing?.push);
  } finally {
    client.off("close", hangUp);
    passage.end();
  }
}

/** Git's own requests for one of the session's repositories need no listed host, and have that repository's marks. */
function recognise(passage: Passage, { method, url, body }: Asked): GitRequest | undefined {
  const git = gitRequestOf(repositoriesAt(passage.terms, passage.target), method, url);
  if (!git || (method === "GET" && body.exists)) return undefined;
  passage.objection = (terms) => blockOf(terms, passage.target.host);
  passage.source = () => passage.border.trust.marksFrom("repository", repositoryName(git.repository.url));
  return git;
}

/**
 * Waits for a person if egress has narrowed. An approved write can send no more once its call has ended, and one that
 * needed nobody's word once it would.
 */
async function approve(passage: Passage, { writes }: Outgoing): Promise<void> {
  const cutOffOnce = (causeIn: (terms: Terms) => string | false) => {
    const { objection } = passage;
    passage.objection = (terms) => {
      const cause = causeIn(terms);
      return cause ? `a write was cut off, as ${cause}. If it is sent again, the user will be asked` : objection(terms);
    };
  };
  if (isNarrowed(passage.terms)) {
    for (const write of writes) {
      const call = await passage.border.loans.permit(write, passage.signal, passage.border.label);
      cutOffOnce(() => call.isClosed && "the call that it was approved for has ended");
    }
  } else if (writes.length > 0) cutOffOnce((terms) => isNarrowed(terms) && `${untrustedClause(terms)} now`);
}

async function send(
  passage: Passage,
  route: Route,
  { method, url, body }: Asked,
  { headers, credentials }: Outgoing,
  scrubber: Scrubber,
): Promise<ClientRequest> {
  const way = await route(passage, url);
  passage.check();
  const { loans } = passage.terms;
  const lender = loans.find((loan) =>
    [...loan.credentials, ...loan.repositories].some(({ id }) => id === credentials[0]),
  );
  const own = {
    host: url.host,
    [agentHeader]: (lender ?? loans[0])?.agent ?? agentHeaderOf({}),
    ...(!scrubber.isIdle && { "accept-encoding": readableCodings(headers["accept-encoding"]) }),
  };
  const all = { ...headers, ...own, ...body.framing, ...way.headers };
  const sending = request({ ...way, method, headers: all, signal: passage.signal });
  passage.carries(credentials);
  // Whoever waits for the reply, or reads it, hears of an error.
  sending.on("error", () => {});
  sending.on("upgrade", (_reply, socket) => {
    socket.destroy();
    passage.cut("the server changed to another protocol");
  });
  pipeline(passage.outward(body), sending).catch(() => {});
  return sending;
}

/** Git shows the reason beside each ref of a push, and otherwise a refusal's text. */
export function refuse(response: ServerResponse, error: unknown, push?: Push): void {
  const { status, body } = refusalOf(error);
  const rejection = push && rejectionOf(push, `Drover's proxy: ${messageOf(error)}`);
  if (response.headersSent) response.destroy();
  else if (rejection)
    response.writeHead(200, { "content-type": "application/x-git-receive-pack-result" }).end(rejection);
  else response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(body);
}
