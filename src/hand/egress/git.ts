import { isUtf8 } from "node:buffer";
import { Refused } from "../../net/guard.ts";
import type { LentRepository } from "../../protocol/egress.ts";
import { limits } from "../../protocol/limits.ts";
import { clip, matchesAny } from "../../protocol/text.ts";

/** As much of git's smart HTTP as it takes to keep a token to one repository, and a push to some branches. */

export interface GitRequest {
  readonly repository: LentRepository;
  readonly isPush: boolean;
}

export interface Push {
  readonly refs: string[];
  readonly capabilities: string[];
}

const endpoints = [
  "GET /info/refs?service=git-upload-pack",
  "GET /info/refs?service=git-receive-pack",
  "POST /git-upload-pack",
  "POST /git-receive-pack",
];

/** The only headers that go with a token. Another could tell the server to read the request as something else. */
export const gitHeaders =
  /^(accept(-encoding|-language)?|content-(type|encoding|length)|transfer-encoding|git-protocol|pragma|user-agent)$/;

/** `repositories` are those at the address's host and port. */
export function gitRequestOf(
  repositories: readonly LentRepository[],
  method: string,
  url: URL,
): GitRequest | undefined {
  const asked = `${method} ${url.pathname}${url.search}`;
  for (const repository of repositories) {
    const { protocol, pathname } = new URL(repository.url);
    const bare = pathname.replace(/(\.git)?\/*$/, "");
    const fits = (endpoint: string) =>
      [bare, `${bare}.git`].some((path) => asked === endpoint.replace(" ", () => ` ${path}`));
    const endpoint = protocol === url.protocol ? endpoints.find(fits) : undefined;
    if (endpoint) return { repository, isPush: endpoint === "POST /git-receive-pack" };
  }
  return undefined;
}

export const unreadablePush = () =>
  new Refused("the commands of this push cannot be read. Signed pushes are not supported");

const tooManyCommands = () =>
  new Refused(`the commands of this push take over ${limits.pushCommandsBytesMax} bytes. Push fewer refs at once`);

const objectId = "(?:[0-9a-f]{40}|[0-9a-f]{64})";
const shallowLine = new RegExp(`^shallow ${objectId}\\n?$`);
const commandLine = new RegExp(`^${objectId} ${objectId} (refs/[^\\p{Cc} ]+)(?:\\0([ -~]*))?\\n?$`, "u");
const oddRef = /\.\.|\/[./]|\/$|@\{|[~^:?*[\\]/;

/** The commands that a push begins with, or undefined if they go on past these bytes. */
export function readPush(bytes: Buffer): Push | undefined {
  const push: Push = { refs: [], capabilities: [] };
  for (let at = 0; at + 4 <= bytes.length; ) {
    if (at + 4 > limits.pushCommandsBytesMax) throw tooManyCommands();
    const size = bytes.toString("latin1", at, at + 4);
    if (size === "0000") {
      // A server that found commands in what follows would run them unjudged.
      if (push.refs.length === 0 && at + 4 < bytes.length) throw unreadablePush();
      return push;
    }
    const end = at + Number.parseInt(size, 16);
    if (!/^[0-9a-f]{4}$/.test(size) || end <= at + 4) throw unreadablePush();
    if (end > limits.pushCommandsBytesMax) throw tooManyCommands();
    if (end > bytes.length) return undefined;
    const line = bytes.subarray(at + 4, end);
    at = end;
    if (shallowLine.test(line.toString())) continue;
    const [, ref, capabilities = ""] = commandLine.exec(line.toString()) ?? [];
    if (!ref || ref.length > limits.pathCharsMax || oddRef.test(ref) || !isUtf8(line)) throw unreadablePush();
    push.refs.push(ref);
    push.capabilities.push(...capabilities.split(" ").filter(Boolean));
  }
  return undefined;
}

export function branchObjection({ branches }: LentRepository, { refs, capabilities }: Push): string | undefined {
  if (!branches) return undefined;
  const heads = "refs/heads/";
  const other = refs.find((ref) => !(ref.startsWith(heads) && matchesAny(branches, ref.slice(heads.length))));
  if (other) return `${other} may not be pushed to: this session may push to ${branches.join(", ") || "no branch"}`;
  return capabilities.some((name) => name.startsWith("push-options"))
    ? "this session may send no push options, as one could have the host merge into another branch"
    : undefined;
}

/** The reply that has git show each ref as rejected, with the reason. Undefined if the client has asked for no report. */
export function rejectionOf({ refs, capabilities }: Push, reason: string): Buffer | undefined {
  if (!capabilities.some((name) => name.startsWith("report-status"))) return undefined;
  const flush = Buffer.from("0000");
  const lines = ["unpack ok\n", ...refs.map((ref) => `ng ${ref} ${clip(reason, limits.errorCharsMax)}\n`)];
  const report = Buffer.concat([...lines.map((line) => packet(Buffer.from(line))), flush]);
  if (!capabilities.some((name) => name.startsWith("side-band"))) return report;
  // The smaller of the two side bands takes packets of 1,000 bytes.
  const step = 995;
  const packets = Array.from({ length: Math.ceil(report.length / step) }, (_, index) =>
    packet(Buffer.concat([Buffer.of(1), report.subarray(index * step, (index + 1) * step)])),
  );
  return Buffer.concat([...packets, flush]);
}

function packet(data: Buffer): Buffer {
  return Buffer.concat([Buffer.from((data.length + 4).toString(16).padStart(4, "0")), data]);
}
