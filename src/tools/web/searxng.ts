import { z } from "zod";
import { readBounded } from "../../net/bounded.ts";
import { targetOf } from "../../net/destination.ts";
import type { Fetch } from "../../net/fetch.ts";
import type { Hop } from "../../net/hop.ts";
import { agentHeader, agentHeaderOf } from "../../protocol/egress.ts";
import { causeOf } from "../../protocol/errors.ts";
import { parseBoundedJson } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import type { EngineConfig } from "./config.ts";
import type { Engine, Query } from "./search.ts";

const text = z.string().catch("");
const reply = z.object({
  results: z.array(z.object({ url: text, title: text, content: text })),
  unresponsive_engines: z.array(z.array(text)).catch([]),
});

/** The operator chose its address, so it may be a private one. */
export function searxng({ url: base }: EngineConfig, fetch: Fetch): Engine {
  return async (query, sender, signal) => {
    const url = new URL(`${base.replace(/\/(search\/?)?$/, "")}/search?${parametersOf(query).toString()}`);
    const hop: Hop = { method: "GET", ...targetOf(url), stage: "sent", bytes: 0 };
    sender.witness?.(hop);
    try {
      const response = await fetch(url, {
        headers: { [agentHeader]: agentHeaderOf(sender) },
        redirect: "error",
        signal,
      });
      const body = await readBounded(response, limits.webReplyBytesMax);
      hop.bytes = body.length;
      return hitsIn(response, body.toString());
    } catch (error) {
      hop.failure = causeOf(error);
      throw error;
    }
  };
}

function parametersOf({ text, page, sites = [], country }: Query): URLSearchParams {
  // A word that begins with one of these picks an engine, a language or a time-out, or redirects to another site.
  const words = text.replace(/(^|[\s\p{Cc}])[!:<?]+/gu, " ").trim();
  const within = sites.length <= limits.webSiteHintsMax ? sites.map((site) => `site:${site}`).join(" OR ") : "";
  return new URLSearchParams({
    q: `${words} ${within}`.trim(),
    format: "json",
    pageno: `${page}`,
    // It takes a country only as part of a locale.
    ...(country && { language: `${new Intl.Locale("und", { region: country }).maximize().language}-${country}` }),
  });
}

function hitsIn({ ok, status }: Response, body: string) {
  if (status === 403) throw new Error("SearXNG answered HTTP 403. Its search.formats must include json");
  if (!ok) throw new Error(`SearXNG answered HTTP ${status}`);
  const { data } = reply.safeParse(body.startsWith("{") && parseBoundedJson(body));
  if (!data) throw new Error("the reply is not SearXNG's JSON");
  const silent = data.unresponsive_engines.map((engine) => engine.join(": "));
  if (data.results.length === 0 && silent.length > 0)
    throw new Error(`no engine found anything (${silent.join("; ")})`);
  return data.results.map(({ url, title, content }) => ({ url, title, excerpt: content }));
}
