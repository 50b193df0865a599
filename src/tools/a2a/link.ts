import {
  type AgentCard,
  ListTasksRequest,
  type Message,
  SendMessageRequest,
  type StreamResponse,
  type Task,
} from "@a2a-js/sdk";
import { type Client, ClientFactory, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";
import { A2AError } from "@a2a-js/sdk/errors";
import type { z } from "zod";
import type { Fetch } from "../../net/fetch.ts";
import { type CardSummary, type DelegationRecord, delegationExtension, type Peer } from "../../protocol/delegation.ts";
import { handoffExtension, handoffParams, offering } from "../../protocol/handoff.ts";
import { limits } from "../../protocol/limits.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { type CardCache, type ReadCard, readCard } from "./card.ts";
import { Declined, Unacceptable, waitAskedBy } from "./failures.ts";
import { bounded, fetchAbout, type Reach } from "./http.ts";

/** The reason of an error that the agent gave in the protocol's own terms, such as `TASK_NOT_FOUND`. */
export function reasonOf(error: unknown): string | undefined {
  return error instanceof A2AError ? error.reason : undefined;
}

/** The protocol's operations on one remote agent, each with its bounds. */
export class Link {
  readonly summary: CardSummary;
  readonly card: AgentCard;
  readonly #client: Client;
  readonly #fetch: Fetch;
  readonly #signal: AbortSignal;

  private constructor({ card, summary }: ReadCard, client: Client, fetch: Fetch, signal: AbortSignal) {
    this.#fetch = fetch;
    this.card = card;
    this.summary = summary;
    this.#client = client;
    this.#signal = signal;
  }

  static async open(reach: Reach, cache: CardCache, peer: Peer, signal: AbortSignal): Promise<Link> {
    const read = await readCard(reach, cache, peer, signal);
    const supportedInterfaces = read.card.supportedInterfaces.filter(
      ({ protocolBinding, protocolVersion, url }) =>
        /^(JSONRPC|HTTP\+JSON)$/i.test(protocolBinding) && /^(1\.|0\.3)/.test(protocolVersion) && URL.canParse(url),
    );
    if (supportedInterfaces.length === 0)
      throw new Unacceptable("its card offers neither JSON-RPC nor HTTP+JSON in version 1 or 0.3");
    const options = { fetchImpl: bounded(fetchAbout(reach, peer.url)), legacyCompat: { enabled: true } };
    const factory = new ClientFactory({
      transports: [new JsonRpcTransportFactory(options), new RestTransportFactory(options)],
      // It has been parsed already, which the SDK would do again.
      cardResolver: { resolve: async () => read.card },
    });
    return new Link(
      read,
      await factory.createFromAgentCard({ ...read.card, supportedInterfaces }),
      options.fetchImpl,
      signal,
    );
  }

  /** Whether a message that it may have had can safely be sent again. */
  get ignoresRepeats(): boolean {
    return !!this.card.capabilities?.extensions.some(({ uri }) => uri === delegationExtension);
  }

  /** Whether it takes handoffs, and for which installation they are to be made. */
  get handoffTerms(): z.infer<typeof handoffParams> | undefined {
    const extension = this.card.capabilities?.extensions.find(({ uri }) => uri === handoffExtension);
    return handoffParams.safeParse(extension?.params).data;
  }

  /** An offer of the files as a task has left them. */
  async returnOffer(id: string): Promise<string> {
    const url = this.handoffTerms?.return_url.replace("{id}", encodeURIComponent(id));
    if (!url) throw new Declined("it no longer takes handoffs");
    const signal = AbortSignal.any([this.#signal, timeoutSignal(limits.peerSendMs)]);
    const response = await this.#fetch(url, { method: "POST", signal });
    const said: unknown = await response.json();
    const { data } = offering.safeParse(said);
    if (!data) throw new Error(`it offers no workspace, and says ${JSON.stringify(said)}`);
    return data.offer;
  }

  /** It is not cut short when the call is, as the answer names the task to cancel. */
  send(
    { call_id, task_id, context_id }: DelegationRecord,
    text: string,
    { hops, offer }: { hops: number; offer?: string },
  ): Promise<Task | Message> {
    const request = SendMessageRequest.fromJSON({
      message: {
        messageId: call_id,
        taskId: task_id,
        contextId: context_id,
        role: "ROLE_USER",
        parts: [{ text }],
        metadata: { [delegationExtension]: { hops }, ...(offer && { [handoffExtension]: { offer } }) },
        extensions: offer ? [handoffExtension] : [],
      },
      configuration: { returnImmediately: true },
    });
    return this.#client.sendMessage(request, {
      signal: timeoutSignal(limits.peerSendMs),
      ...(offer && { serviceParameters: { "A2A-Extensions": handoffExtension } }),
    });
  }

  get(id: string): Promise<Task> {
    return this.#client.getTask({ tenant: "", id }, this.#briefly());
  }

  cancel(id: string): Promise<Task> {
    return this.#client.cancelTask({ tenant: "", id, metadata: undefined }, this.#briefly());
  }

  /** The task that has a delegation's latest message, if it is among those that the agent lists. */
  async find({ call_id, context_id }: DelegationRecord): Promise<Task | undefined> {
    let pageToken = "";
    for (let page = 0; page < limits.peerTaskPagesMax; page++) {
      const request = ListTasksRequest.fromJSON({
        contextId: context_id,
        pageToken,
        historyLength: limits.peerHistoryMax,
      });
      const { tasks, nextPageToken } = await this.#client
        .listTasks(request, this.#briefly())
        .catch((error: unknown) => {
          if (!reasonOf(error)) throw error;
          return { tasks: [], nextPageToken: "" };
        });
      const found = tasks.find((task) => holds(task, call_id));
      if (found || !nextPageToken) return found;
      pageToken = nextPageToken;
    }
    return undefined;
  }

  /** A task's events, until they end, break off or pause for long. The task itself then says how it stands. */
  async *watch(id: string): AsyncGenerator<NonNullable<StreamResponse["payload"]>> {
    if (!this.card.capabilities?.streaming) return;
    const ending = new AbortController();
    using quiet = setTimeout(() => ending.abort(), limits.peerQuietMs);
    try {
      const signal = AbortSignal.any([this.#signal, ending.signal]);
      for await (const { payload } of this.#client.resubscribeTask({ tenant: "", id }, { signal })) {
        if (!payload) continue;
        quiet.refresh();
        yield payload;
      }
    } catch (error) {
      if (error instanceof Unacceptable || waitAskedBy(error)) throw error;
    } finally {
      ending.abort();
    }
  }

  #briefly() {
    return { signal: AbortSignal.any([this.#signal, timeoutSignal(limits.peerRequestMs)]) };
  }
}

export function holds({ history }: Task, messageId: string): boolean {
  return history.some((message) => message.messageId === messageId);
}
