import { setImmediate } from "node:timers/promises";
import { eventRoutes } from "../../src/api/managed/events.ts";
import { Bell } from "../../src/brain/bell.ts";
import { wake } from "../../src/brain/wake.ts";
import { Calls } from "../../src/hand/calls.ts";
import { errorResult, textResult } from "../../src/protocol/content.ts";
import { ApiError } from "../../src/protocol/errors.ts";
import { noTokens } from "../../src/protocol/session.ts";
import { TextGate } from "../../src/protocol/text.ts";
import { readLog } from "../../src/store/log.ts";
import { findSession } from "../../src/store/sessions.ts";
import { Store } from "../../src/store/store.ts";
import { Functions } from "../../src/tools/functions/functions.ts";
import { createGateway } from "../../src/tools/gateway.ts";
import { sandboxTools } from "../../src/tools/sandbox/source.ts";
import { asking, customTool, toolset, userMessage } from "../support/rig.ts";
import { checkConversation, isWellFormed } from "../support/scripted/rules.ts";
import { demand, message } from "../support/scripted/shapes.ts";
import { newSession } from "../support/sessions.ts";

const noBlocks = { against: () => undefined, hostsOf: () => [], watch: () => new DisposableStack() };
const noInterceptors = { at: async () => [] };
const vaults = { variablesOf: async () => [], tokensOf: async () => ({}), secretsOf: async () => [] };
const charge = { tokens: noTokens, cost: 0 };

class Crash extends Error {}

const calls = {
  bash: ["bash", '{"command":"x"}'],
  read: ["read", '{"file_path":"x"}'],
  gated: ["write", '{"file_path":"x","content":""}'],
  custom: ["ask", ""],
  gatedCustom: ["gated", "{}"],
  cut: ["bash", '{"comm'],
  unknown: ["no such.tool", "{}"],
};
export const callKinds = Object.keys(calls);
const spaced = { rules: { limits: [{ per: "session", name: "files", spacing_ms: 5000 }] } };
const configs = [
  { ...asking("write").configs[0], drover: spaced },
  { name: "read", drover: spaced },
];
const tools = [
  { ...toolset, configs },
  customTool("ask"),
  customTool("gated", { permission_policy: { type: "always_ask" } }),
];
const sendRoute = eventRoutes.find(({ method }) => method === "POST");

/**
 * Plays one generated session through the real brain, store, gateway and journal. The brain dies at point `crashAt`:
 * there is one just before, and one just after, each of its transactions and effects. The model and the commands are scripted.
 */
export class Simulation {
  points = 0;
  readonly acknowledged = [];
  readonly published = [];
  readonly runs = [];
  readonly violations = [];
  #requests = 0;
  #answers = 0;
  #now = 1000;
  #brain;
  #calls;

  constructor(parts, plan, crashAt) {
    Object.assign(this, parts, { plan, crashAt });
    this.#newHand();
  }

  async play() {
    this.session = await newSession(this.store, { tools });
    for (let turn = 0; turn < this.plan.turns; turn++) await this.#turn(`turn ${turn} \ud83d`);
    this.#requests = Infinity;
    await this.#turn("one more");
    return this;
  }

  log() {
    return Array.fromAsync(readLog(this.store, this.session));
  }

  /** Nothing wakes a brain but the store's own word that the session is due. */
  async #turn(text) {
    await this.#send(userMessage(text));
    for (let round = 0; round < 200; round++) {
      const { due_at, progress } = await findSession(this.store, this.session);
      const [awaited] = progress.awaited;
      if (due_at !== null) await this.#wake(due_at);
      else if (awaited) await this.#send(this.#answer(awaited));
      else return;
    }
    throw new Error("the turn never ended");
  }

  #answer({ id, needs }) {
    const choice = this.plan.answers[this.#answers++] ?? "allow";
    if (choice === "interrupt") return { type: "user.interrupt" };
    if (needs === "user.tool_confirmation") return { type: needs, tool_use_id: id, result: choice };
    return { type: needs, custom_tool_use_id: id, content: [{ type: "text", text: "" }] };
  }

  async #send(event) {
    const call = {
      store: this.store,
      blocks: noBlocks,
      interceptors: noInterceptors,
      tenant: "default",
      actor: "key_test",
      scopes: ["sessions:write", "sessions:approve"],
      params: { session: this.session.id },
      body: { events: [new TextGate([]).clean(event)] },
      now: this.#now,
    };
    try {
      const staged = await sendRoute.stage(call);
      const { data } = await this.store.transaction((tx) => staged.change(tx));
      this.acknowledged.push(data[0].id);
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
    }
    if (this.#brain) this.#brain.mail = true;
    this.#brain?.bell.ring();
  }

  async #wake(dueAt) {
    this.#now = Math.max(this.#now, dueAt);
    const brain = { bell: new Bell(), mail: false, dead: false };
    const point = () => {
      if (!brain.dead && ++this.points === this.crashAt) {
        brain.dead = true;
        brain.bell.ring();
        if (this.plan.handDies) this.#newHand();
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
    database.write = mortal((work) => this.database.write(work));
    using _ = store.hints.subscribe(this.session, (hint) => this.published.push(...(hint.entries ?? [])));
    const parts = { interceptors: noInterceptors, blocks: noBlocks, gate: new TextGate([]), now: () => this.#now };
    const hand = {
      info: async () => ({ journal: this.journal.id }),
      request: mortal((request) => this.#calls[request.method](request)),
    };
    const sandbox = {
      ...sandboxTools(hand, { allowPrivate: [], mirrors: { hosts: [] } }, { vaults, blocks: noBlocks }),
      forget: (session, ids) => this.#calls.forget(session, ids),
    };
    const world = {
      ...parts,
      store,
      models: {
        route: async ({ tried }) => ({
          model: `m${tried.length}`,
          endpoint: "simulated",
          why: [],
          spare: this.plan.hasFallback && tried.length === 0,
          vision: true,
          windowTokens: 2600,
        }),
        ask: mortal((request) => this.#ask(request)),
      },
      functions: new Functions([]),
      gateway: createGateway({ ...parts, store, sources: { by: { sandbox } }, vaults }),
      sandboxes: { checkpoint: mortal(async () => ({ captured: {}, lower: {} })) },
      limits: { stepsPerTurn: 8, modelAttempts: 3, modelRetryBaseMs: 100, contextTokens: 100_000 },
    };
    const hasMail = () => {
      if (brain.dead) throw new Crash();
      const { mail } = brain;
      brain.mail = false;
      return mail;
    };
    this.#brain = brain;
    await wake(world, this.session, { bell: brain.bell, hasMail, signal: new AbortController().signal }).catch(
      (error) => {
        if (!(error instanceof Crash)) throw error;
      },
    );
  }

  async #ask({ prompt }) {
    const entries = await this.log();
    const open =
      entries.filter(({ fact }) => fact.type === "model.requested").length -
      entries.filter(({ fact }) => fact.request_id).length;
    if (open !== 1) this.violations.push("a model request without its intent");
    try {
      demand(isWellFormed(prompt), "ill-formed text");
      checkConversation(prompt.messages.flatMap(asSeen), "");
    } catch (error) {
      this.violations.push(error.message);
    }
    if (prompt.tools.length === 0)
      return { ok: true, parts: [{ type: "text", text: "summary" }], ending: "complete", charge };
    const step = this.plan.replies[this.#requests++] ?? { calls: [] };
    await this.#meddle(step.duringRequest);
    this.duringCall = step.duringCall;
    if (step.error) return { ok: false, error: { kind: step.error, message: "failed" }, charge };
    const parts = step.calls.map((kind) => ({ type: "tool_call", name: calls[kind][0], arguments: calls[kind][1] }));
    return {
      ok: true,
      parts: [{ type: "text", text: parts.length ? " " : `said \udc00${" more".repeat(200)}` }, ...parts],
      ending: "complete",
      charge,
    };
  }

  async #meddle(how) {
    if (how) await this.#send(how === "interrupt" ? { type: "user.interrupt" } : userMessage("meanwhile"));
    for (let tick = 0; tick < 3; tick++) await setImmediate();
  }

  #newHand() {
    const journal = this.journal;
    const run = async (call_id, signal) => {
      this.runs.push(call_id);
      if (!(await this.log()).some(({ fact }) => fact.type === "tool.started" && fact.call_id === call_id)) {
        this.violations.push("a command without its intent");
      }
      const how = this.duringCall;
      this.duringCall = undefined;
      await this.#meddle(how);
      // A dead hand records no result.
      if (hand !== this.#calls) await new Promise(() => {});
      const result = signal.aborted
        ? errorResult("interrupted")
        : textResult(`ran ${call_id} \ud83d${" filler".repeat(250)}`);
      return { ...result, touched: true };
    };
    const hand = new Calls(journal, ({ call_id }) => ({
      run: (signal) => run(call_id, signal),
      renew() {},
      held: () => new Promise(() => {}),
    }));
    this.#calls = hand;
  }
}

function asSeen({ role, parts, results }) {
  const textOf = (some) => some.flatMap((part) => (part.type === "text" ? [part.text] : []));
  if (role === "tool")
    return results.map((result) => message("tool", { callId: result.callId, text: textOf(result.parts).join("") }));
  demand(
    textOf(parts).every((text) => /\S/.test(text)),
    "an empty block",
  );
  return message(role, { text: textOf(parts).join(""), calls: parts.filter((part) => part.type === "tool_call") });
}
