import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { refusalIn } from "../../net/refusal.ts";
import { messageOf, OperatorError } from "../../protocol/errors.ts";
import { type Announcement, announcePath, type Welcome, welcome } from "../../protocol/joining.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import type { Identity } from "./identity.ts";
import { openWelcome, sealAnnouncement } from "./seals.ts";

/** A server has heard the hand, and will not have it as it is. */
export class Refused extends OperatorError {}

/** Carries a hand's announcements to a server: the one that answered last, or else the next that does. */
export class Herald {
  readonly #urls: string[];
  readonly #token: string;
  readonly #identity: Identity;
  #sentAt = 0;

  constructor(urls: readonly string[], token: string, identity: Identity) {
    this.#urls = urls.map((url) => url.replace(/\/+$/, ""));
    this.#token = token;
    this.#identity = identity;
  }

  async announce(about: Omit<Announcement, "sent_at" | "trusts">, signal?: AbortSignal): Promise<Welcome> {
    const failures: unknown[] = [];
    while (failures.length < this.#urls.length) {
      try {
        return await this.#tell(this.#urls[0] ?? "", about, signal);
      } catch (error) {
        failures.push(error);
        this.#urls.push(...this.#urls.splice(0, 1));
      }
    }
    throw failures.find((error) => error instanceof Refused) ?? new Error(failures.map(messageOf).sort().join(" "));
  }

  async #tell(url: string, about: Omit<Announcement, "sent_at" | "trusts">, signal?: AbortSignal): Promise<Welcome> {
    const sent_at = (this.#sentAt = Math.max(Date.now(), this.#sentAt + 1));
    const { key, servers: trusts = null } = this.#identity;
    const sealed = await sealAnnouncement({ ...about, sent_at, trusts }, key, this.#token);
    // The server may dial this hand before it answers.
    const deadline = timeoutSignal(limits.handDialMs + limits.handGlanceMs);
    const { status, text } = await post(
      url + announcePath,
      sealed,
      AbortSignal.any([deadline, signal ?? deadline]),
    ).catch((error: unknown) => {
      throw new Error(
        `${url} cannot be reached: ${deadline.aborted ? "it did not answer in time" : messageOf(error)}.`,
      );
    });
    if (status >= 500 || status === 429) throw new Error(`${url} cannot take a hand now: ${reasonIn(status, text)}`);
    if (status !== 200) throw new Refused(`${url} refuses this hand: ${reasonIn(status, text)}`);
    const { data } = welcome.safeParse(await openWelcome(text, this.#token).catch(() => null));
    if (data?.answers !== sent_at) throw new Refused(`${url} answers, but not as a Drover server that has this token.`);
    this.#identity.trust(data.servers);
    return data;
  }
}

function reasonIn(status: number, text: string): string {
  return refusalIn(text) ?? `it answered with status ${status}.`;
}

/** Not `fetch`, whose code would stay in the hand's memory. */
async function post(url: string, body: string, signal: AbortSignal): Promise<{ status: number; text: string }> {
  const { request } = await (url.startsWith("https:") ? import("node:https") : import("node:http"));
  const headers = { "content-type": "application/jose" };
  const asking = request(url, { method: "POST", headers, signal }).on("error", () => {});
  const [reply] = (await once(asking.end(body), "response")) as [IncomingMessage];
  let text = "";
  for await (const chunk of reply.setEncoding("utf8")) {
    text += chunk as string;
    if (text.length > limits.announcementBytesMax) break;
  }
  return { status: reply.statusCode ?? 0, text };
}
