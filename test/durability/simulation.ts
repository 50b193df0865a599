import { setImmediate } from "node:timers/promises";
import { agentRoutes } from "../../src/api/managed/agents.ts";
import { eventRoutes } from "../../src/api/managed/events.ts";
import { sessionAgentOf } from "../../src/api/managed/multiagent.ts";
import { Bell } from "../../src/brain/bell.ts";
import { Harnesses } from "../../src/brain/harness/harnesses.ts";
import { wake } from "../../src/brain/wake.ts";
import { Calls } from "../../src/hand/calls.ts";
import { promptDigest } from "../../src/models/digest.ts";
import { errorResult, textResult } from "../../src/protocol/content.ts";
import { ApiError } from "../../src/protocol/errors.ts";
import { noTokens } from "../../src/protocol/session.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { evolve, initialState } from "../../src/session/evolve.ts";
import { findThread, nameOf } from "../../src/session/threads/tree.ts";
import { readLog } from "../../src/store/log.ts";
import { findSession } from "../../src/store/sessions/sessions.ts";
import { Store } from "../../src/store/store.ts";
import { remoteAgents } from "../../src/tools/a2a/source.ts";
import { Functions } from "../../src/tools/functions/functions.ts";
import { createGateway } from "../../src/tools/gateway.ts";
import { sandboxTools } from "../../src/tools/sandbox/source.ts";
import { serverTools } from "../../src/tools/server/source.ts";
import { userMessage } from "../support/rig.ts";
import { checkConversation, isWellFormed } from "../support/scripted/rules.ts";
import { argumentsOf, deltas, demand, message } from "../support/scripted/shapes.ts";
import { newSession, submit } from "../support/sessions.ts";
import type { Ending, Scenario } from "./scenario.ts";

const blocks = { against: () => undefined, hostsOf: () => [], watch: () => new DisposableStack() };
const interceptors = { at: async () => [], objection: () => undefined };
const vaults = {
  bearerFor: async () => undefined,
  variablesOf: async () => [],
  tokensOf: async () => ({}),
  secretsOf: async () => [],
};
const gate = new TextGate([]);
const admission = { quotas: { require: async () => {}, usedUpBy: async () => undefined, isBound: async () => false } };
const services = {
  admission,
  blocks,
  interceptors,
  gate,
  functions: new Functions([]),
  harnesses: new Harnesses([], gate, fail),
};
const caller = { tenant: "default", actor: "key_test", scopes: ["sessions:write", "sessions:approve"] };
/** Each crash costs the requests that were under way an attempt. */
const limits = { stepsPerTurn: 50, modelAttempts: 50, modelRetryBaseMs: 100, contextTokens: 100_000 };
const [saveRoute, sendRoute] = [agentRoutes, eventRoutes].map((some) => some.find(({ method }) => method === "POST"));

const outageMs = 10;

class Crash extends Error {}

function fail(error) {
  throw error;
}

/**
 * Plays one scenario through the real brain, store, gateway and journal. The brain dies at each point that `crashesAt`
 * picks: there is one just before, and one just after, each of its transactions and effects. The model and the commands
 * are scripted.
 */
export class Simulation implements Ending {
  points = 0;
  readonly log = [];
  readonly acknowledged = [];
  readonly published = [];
  readonly ran = [];
  readonly asked = [];
  readonly requests = {};
  readonly violations = [];
  #now = 1000;
  #brain;
  #calls;

  constructor(parts, scenario: Scenario, crashesAt: (point: number) => boolean) {
    Object.assign(this, parts, { scenario, crashesAt, network: scenario.network?.() });
    this.#newHand();
  }

  async play() {
    const { scenario, store } = this;
    const saved = await this.#save(await scenario.agent(async (body) => (await this.#save(body)).id));
    const agent = await sessionAgentOf(store, caller.tenant, saved);
    this.session = await newSession(store, { agent, ...scenario.settings });
    for (const turn of scenario.turns) await this.#turn(typeof turn === "string" ? userMessage(turn) : turn);
    await this.#catchUp();
    return this;
  }

  readonly facts = (type, name) =>
    this.log
      .filter(({ fact, thread }) => fact.type === type && (!name || nameOf(findThread(this.state, thread)) === name))
      .map(({ fact }) => fact);

  readonly outputOf = (call) => this.scenario.output?.(call) ?? `ran ${call.id}`;

  /** Brings `log` and `state` up to what is on disk. */
  async #catchUp() {
    for await (const entry of readLog(this.store, this.session, { from: this.log.length + 1 })) {
      if (entry.seq <= this.log.length) continue;
      this.state = this.state ? evolve(this.state, entry) : initialState(entry);
      this.log.push(entry);
    }
  }

  async #callOf(callId) {
    await this.#catchUp();
    const { id, name, input } = this.log.flatMap(({ fact }) => fact.parts ?? []).find((part) => part.id === callId);
    return { id, name, input };
  }

  #save(body) {
    const models = { objection: () => undefined };
    const call = { ...services, ...caller, models, body: saveRoute.body.parse(body), now: this.#now };
    return this.store.transaction((tx) => saveRoute.change(call, tx));
  }

  /** Nothing wakes a brain but the store's own word that the session is due. Time passes only when all else waits. */
  async #turn(event) {
    await this.#send(event);
    for (let round = 0; round < 500; round++) {
      this.row = await findSession(this.store, this.session);
      const { due_at, progress } = this.row;
      const [awaited] = progress.awaited;
      if (awaited && (due_at ?? Infinity) > this.#now) await this.#answer(awaited);
      else if (due_at !== null) await this.#wake(due_at);
      else return;
    }
    throw new Error("the turn never ended");
  }

  async #answer({ id, needs }) {
    const asked = { ...(await this.#callOf(id)), needs };
    this.asked.push(asked);
    const plain =
      needs === "user.tool_confirmation"
        ? { type: needs, tool_use_id: id, result: "allow" }
        : { type: needs, custom_tool_use_id: id, content: [{ type: "text", text: "" }] };
    await this.#send(this.scenario.answer?.(asked, this.state) ?? plain);
  }

  async #send(event) {
    await (/^(user|system)\./.test(event.type) ? this.#post(event) : submit(this.store, this.session, event));
    if (this.#brain) this.#brain.mail = true;
    this.#brain?.bell.ring();
  }

  async #post(event) {
    const request = { params: { session: this.session.id }, body: { events: [gate.clean(event)] }, now: this.#now };
    const staged = await sendRoute.stage({ ...services, ...caller, ...request, store: this.store });
    try {
      const { data } = await this.store.transaction((tx) => staged.change(tx));
      this.acknowledged.push(data[0].id);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
  }

  async #wake(dueAt) {
    this.#now = Math.max(this.#now, dueAt);
    const brain = { bell: new Bell(), mail: false, dead: false };
    const point = () => {
      if (!brain.dead && this.crashesAt(++this.points)) {
        brain.dead = true;
        this.#now += outageMs;
        brain.bell.ring();
        if (this.scenario.handDies) this.#newHand();
      }
      if (brain.dead) throw new Crash();
    };
    const mortal = (work) => async (argument) => {
      point();
      const result = await work(argument);
      point();
      return result;
    };

    const database = { ...this.database };
    const store = await Store.open(database, this.store.blobs);
    database.write = database.writeOne = mortal((work) => this.database.write(work));
    using _ = store.hints.subscribe(this.session, (hint) => this.published.push(...(hint.entries ?? [])));
    const hasMail = () => {
      if (brain.dead) throw new Crash();
      const { mail } = brain;
      brain.mail = false;
      return mail;
    };
    this.#brain = brain;
    const watch = { bell: brain.bell, hasMail, signal: new AbortController().signal };
    await wake(this.#world(store, mortal), this.session, watch).catch((error) => error instanceof Crash || fail(error));
  }

  #world(store, mortal) {
    const { scenario } = this;
    const parts = { ...services, store, now: () => this.#now };
    const hand = {
      request: mortal((request) => this.#calls[request.method](request)),
    };
    const egress = { allowPrivate: [], mirrors: { hosts: [] } };
    const tools = sandboxTools({ ofJournal: async () => hand }, egress, { vaults, blocks });
    const sandbox = {
      ...tools,
      prepare: async () => ({ journal: this.journal.id }),
      forget: (session, ids) => this.#calls.forget(session, ids),
    };
    const fetch = mortal((request) => this.network(...request));
    const guarded = { fetchFor: () => (url, init) => fetch([url, init]) };
    const { source: a2a, readCards } = remoteAgents({ ...parts, guarded, vaults });
    const route = async ({ model, tried }) => ({
      model: `${model} ${tried.length}`,
      endpoint: "simulated",
      why: [],
      spare: !!scenario.hasFallback && tried.length === 0,
      vision: true,
      windowTokens: scenario.windowTokens ?? 100_000,
    });
    return {
      ...parts,
      models: { route, ask: mortal((request) => this.#ask(request)) },
      gateway: createGateway({
        ...parts,
        sources: { by: { sandbox, server: serverTools(store), a2a }, readCards },
        vaults,
      }),
      sandboxes: { checkpoint: mortal(async () => ({ captured: {}, lower: {} })) },
      limits: { ...limits, ...scenario.limits },
    };
  }

  async #ask({ model: endpoint, prompt }) {
    const digest = promptDigest(prompt);
    await this.#catchUp();
    const intent = this.log.findLast(({ fact }) => fact.type === "model.requested" && fact.digest === digest);
    if (!intent) this.violations.push("a model request without its intent");
    const [model] = endpoint.split(" ");
    const request = { model, system: prompt.system, tools: prompt.tools.map(({ name }) => name), messages: [] };
    try {
      demand(isWellFormed(prompt), "ill-formed text");
      request.messages = prompt.messages.flatMap(asSeen);
      checkConversation(request.messages, "");
    } catch (error) {
      this.violations.push(error.message);
    }
    if (intent?.fact.summarises) return outcomeOf({ text: "summary" });
    const earlier = this.requests[model] ?? [];
    this.requests[model] = [...earlier, request];
    const reply = await this.scenario.models[model](request, earlier);
    await this.#meddle("request");
    return outcomeOf(reply);
  }

  async #meddle(during) {
    const event = this.scenario.meanwhile?.(during, this.state);
    if (event) await this.#send(event);
    for (let tick = 0; tick < 3; tick++) await setImmediate();
  }

  #newHand() {
    const run = async (callId, signal) => {
      const call = await this.#callOf(callId);
      this.ran.push(call);
      if (!this.facts("tool.started").some(({ call_id }) => call_id === callId))
        this.violations.push("a command without its intent");
      await this.#meddle("call");
      // A dead hand records no result.
      if (hand !== this.#calls) await new Promise(() => {});
      return { ...(signal.aborted ? errorResult("interrupted") : textResult(this.outputOf(call))), touched: true };
    };
    const hand = new Calls(this.journal, ({ call_id }) => ({
      run: (signal) => run(call_id, signal),
      renew() {},
      held: () => new Promise(() => {}),
    }));
    this.#calls = hand;
  }
}

function outcomeOf(reply) {
  const { input = 0, output = 0 } = reply.usage ?? {};
  const charge = { tokens: { ...noTokens, input_tokens: input, output_tokens: output }, cost: 0 };
  if (reply.failure) return { ok: false, error: { kind: reply.failure, message: "failed" }, charge };
  const parts = [
    ...deltas(reply).map((text) => ({ type: "text", text })),
    ...(reply.calls ?? []).map((call) => ({ type: "tool_call", name: call.name, arguments: argumentsOf(call) })),
  ];
  return { ok: true, parts, ending: "complete", charge };
}

function asSeen({ role, parts, results }) {
  const textOf = (some) => some.flatMap((part) => (part.type === "text" ? [part.text] : []));
  if (role === "tool")
    return results.map((result) => message("tool", { callId: result.call_id, text: textOf(result.parts).join("") }));
  demand(
    textOf(parts).every((text) => /\S/.test(text)),
    "an empty block",
  );
  return message(role, { text: textOf(parts).join(""), calls: parts.filter((part) => part.type === "tool_call") });
}
