import { isUtf8 } from "node:buffer";
import { StringDecoder } from "node:string_decoder";
import { readStart } from "../../net/bounded.ts";
import { Refused } from "../../net/guard.ts";
import type { Guarded } from "../../net/guarded.ts";
import { errorResult, textResult, withNotes } from "../../protocol/content.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { remoteToolInputs } from "../../protocol/remote-tools.ts";
import { isBlank } from "../../protocol/text.ts";
import { marksFrom } from "../../protocol/trust.ts";
import { bytesPerToken } from "../../session/context/size.ts";
import type { Store } from "../../store/store.ts";
import { decodeText, mediaBlock, typeOf } from "../media.ts";
import { type Trail, transienceOf } from "../outward.ts";
import { senderOf } from "../parts.ts";
import type { CallEnd, StartedCall } from "../source.ts";
import type { PageReader } from "./reader.ts";
import { isWithin, webSettings } from "./settings.ts";
import { wasShown } from "./shown.ts";

export interface FetchParts {
  readonly guarded: Pick<Guarded, "fetchFor">;
  readonly store: Store;
  readonly reader: PageReader;
}

const headers = {
  accept: "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5",
  "user-agent": "Mozilla/5.0 (compatible; Drover)",
};

/** Each failure begins with the API's code for it. */
const failure = (code: string, reason: string) => errorResult(`${code}: ${reason}.`);

export async function webFetch(parts: FetchParts, started: StartedCall, trail: Trail): Promise<CallEnd> {
  const { state, call, signal } = started;
  const { agent } = state.settings;
  const settings = webSettings(agent, "web_fetch");
  const url = URL.parse(remoteToolInputs.web_fetch.parse(call.input).url);
  if (!url) return failure("invalid_tool_input", "url must be a whole address, such as https://example.com/page");
  if (settings.url_sources && !(await wasShown(parts.store, started, settings.url_sources, url)))
    return failure("url_not_in_prior_context", "this agent may fetch only addresses that it was shown, as they were");

  const fetch = parts.guarded.fetchFor({
    ...senderOf(started),
    witness: (hop) => trail.add(hop),
    permit(next) {
      if (!isWithin(settings, next)) throw new Refused(`this agent may not fetch from ${next.hostname}`);
    },
  });
  const tokensMax = settings.max_content_tokens ?? Infinity;
  const end = await fetch(url, { headers, signal })
    .then(async (response) => {
      const hasMoved = response.url !== url.href.split("#")[0];
      return withNotes(
        await resultOf(response, parts.reader, tokensMax, started),
        hasMoved ? [`Redirected to ${response.url}`] : [],
      );
    })
    .catch(failureOf);
  return { ...end, marks: trail.hosts().flatMap((host) => marksFrom("host", host, agent.drover.trusted_sources)) };
}

function failureOf(error: unknown): CallEnd {
  return error instanceof Refused
    ? failure("url_not_allowed", error.message)
    : { ...failure("url_not_accessible", causeOf(error)), transient: {} };
}

async function resultOf(
  response: Response,
  reader: PageReader,
  tokensMax: number,
  { session: { tenant }, signal }: StartedCall,
): Promise<CallEnd> {
  const { status, url } = response;
  if (!response.ok) {
    await response.body?.cancel();
    const code = status === 429 ? "too_many_requests" : "url_not_accessible";
    return { ...failure(code, `the site answered HTTP ${status}`), transient: transienceOf(response) };
  }
  const { bytes, isCut } = await readStart(response, limits.webReplyBytesMax);
  const media = mediaBlock(bytes);
  if (media && isCut) return failure("content_too_large", `the file has over ${limits.webReplyBytesMax} bytes`);
  if (media) return { content: [media], is_error: media.type === "text" };

  const { essence, charset } = typeOf(response.headers.get("content-type"));
  const decoded = decodeText(bytes, charset ?? charsetIn(bytes, isCut));
  if (decoded === undefined) return failure("unsupported_content_type", `a model cannot read ${essence}`);
  const isPage = /html(\+xml)?$/.test(essence) || /^\s*<(!doctype html|html)/i.test(decoded.slice(0, 256));
  const text = isPage ? await reader.markdownOf(tenant, { html: decoded, url }, signal) : decoded;
  if (text === undefined) return failure("content_too_large", "the page is too large or too tangled to be read");

  const bytesMax = Math.min(Math.floor(tokensMax * bytesPerToken), limits.webTextBytesMax);
  const shown = new StringDecoder().write(Buffer.from(text).subarray(0, bytesMax));
  const result = textResult(isBlank(shown) ? "(There is no text. Scripts are not run.)" : shown);
  return withNotes(result, isCut || shown.length < text.length ? ["There is more, which is left out."] : []);
}

/** What the file says of itself, or else what a browser would take it for. */
function charsetIn(bytes: Buffer, isCut: boolean): string {
  const stated = /<(?:meta|\?xml)[^>]*(?:charset|encoding)=["']?([\w-]+)/i.exec(bytes.toString("latin1", 0, 2048))?.[1];
  // What could be read as ASCII is not UTF-16, whatever it says.
  if (stated && !/^utf-16/i.test(stated)) return stated;
  return isCut || isUtf8(bytes) ? "utf-8" : "windows-1252";
}
