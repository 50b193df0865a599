import type { Sender } from "../../net/guarded.ts";
import { errorResult, type ResultBlock, textResult, withNotes } from "../../protocol/content.ts";
import { causeOf } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";
import { remoteToolInputs, type UserLocation } from "../../protocol/remote-tools.ts";
import { clip } from "../../protocol/text.ts";
import type { Trail } from "../outward.ts";
import { senderOf } from "../parts.ts";
import type { CallEnd, StartedCall } from "../source.ts";
import { isWithin, webSettings } from "./settings.ts";

export interface Query {
  /** Plain words, in which nothing may act as a command to the engine. */
  readonly text: string;
  /** From 1. */
  readonly page: number;
  /** A hint. Whatever the engine makes of it, results from elsewhere are dropped. */
  readonly sites?: readonly string[];
  readonly country?: string;
}

interface Hit {
  readonly url: string;
  readonly title: string;
  readonly excerpt: string;
}

/** One page of results, the best first. It throws if the engine fails. */
export type Engine = (query: Query, sender: Sender, signal: AbortSignal) => Promise<Hit[]>;

export async function webSearch(engine: Engine | undefined, started: StartedCall, trail: Trail): Promise<CallEnd> {
  if (!engine) return errorResult("unavailable: this server no longer has a search engine.");
  const settings = webSettings(started.state.settings.agent, "web_search");
  const { allowed_domains: sites, blocked_domains, user_location: location } = settings;
  const { query: text } = remoteToolInputs.web_search.parse(started.call.input);
  const sender: Sender = { ...senderOf(started), witness: (hop) => trail.add(hop) };
  const pages = sites || blocked_domains ? limits.webResultPagesMax : 1;

  const hits = new Map<string, Hit>();
  try {
    for (let page = 1; page <= pages && hits.size < limits.webResultsMax; page++) {
      const found = await engine(
        { text, page, sites, country: location?.country ?? undefined },
        sender,
        started.signal,
      );
      if (found.length === 0) break;
      for (const hit of found) {
        const url = hit.url.length <= limits.webUrlCharsMax && URL.parse(hit.url);
        if (url && /^https?:$/.test(url.protocol) && isWithin(settings, url) && !hits.has(url.href))
          hits.set(url.href, { ...hit, url: url.href });
      }
    }
  } catch (error) {
    if (hits.size === 0) return { ...errorResult(`unavailable: the search failed: ${causeOf(error)}.`), transient: {} };
  }
  const content = [...hits.values()].slice(0, limits.webResultsMax).map(blockOf);
  return withNotes(
    content.length > 0 ? { content, is_error: false } : textResult("Nothing was found."),
    whereabouts(location),
  );
}

function blockOf({ url, title, excerpt }: Hit): ResultBlock {
  return {
    type: "search_result",
    source: url,
    title: clip(title || url, limits.webExcerptCharsMax),
    content: excerpt ? [{ type: "text", text: clip(excerpt, limits.webExcerptCharsMax) }] : [],
    citations: { enabled: false },
  };
}

/** An engine knows only countries. The rest is for the model, which can put it in a query where it matters. */
function whereabouts(location?: UserLocation | null): string[] {
  if (!location?.city && !location?.region && !location?.timezone) return [];
  const place = [location.city, location.region, location.country, location.timezone].filter(Boolean).join(", ");
  return [`The user's location: ${place}. For local results, name the place in the query.`];
}
