import { DroverError } from "../../client/errors.ts";
import type { Approval } from "../../protocol/approvals.ts";
import type { Stopped } from "../../protocol/events.ts";
import { limits } from "../../protocol/limits.ts";
import { isBlank } from "../../protocol/text.ts";
import { LateAnswer, listApprovals, settle, showApproval } from "../approval.ts";
import type { Client } from "../client.ts";
import { exitCodes } from "../command.ts";
import { note, outputLost } from "../terminal.ts";
import { endedWell, jsonLines, type Show, type Shown, transcript } from "../transcript.ts";
import { noteConnection } from "../watch.ts";
import { promptFor, verdictOf } from "./answers.ts";
import type { Keyboard, Prompt, Typed } from "./keyboard.ts";

/** An exit code ends the chat. */
type Ending = number | undefined;

/** One person and one session. It does one thing at a time: it shows an event, or acts on what was typed. */
export class Conversation {
  readonly #client: Client;
  readonly #session: string;
  readonly #keyboard: Keyboard;
  readonly #show: Show;
  /** Events that the person has typed, and so need not be shown. */
  readonly #own = new Set<string | undefined>();
  /** The calls that a program of the user's would have to run. */
  readonly #customCalls = new Set<string>();
  /** Whether a turn has begun and not ended, be it at work or waiting. */
  #isInTurn = false;
  /** What the person has yet to answer, in order. */
  #agenda: Approval[] = [];
  #presented: string | undefined;
  #hasFailed = false;
  #isLeaving = false;

  constructor(client: Client, session: string, keyboard: Keyboard, { json }: { json?: boolean }) {
    this.#client = client;
    this.#session = session;
    this.#keyboard = keyboard;
    this.#show = json ? jsonLines : transcript(note, (id) => this.#own.has(id));
  }

  /** Resolves to the exit code. The session goes on when the person leaves. */
  async hold(): Promise<number> {
    const left = new AbortController();
    using cleanUp = new DisposableStack();
    cleanUp.defer(() => left.abort());
    for (const name of ["SIGTERM", "SIGHUP"]) process.on(name, () => left.abort());
    const signal = AbortSignal.any([left.signal, outputLost]);
    const options = { previews: ["agent.message" as const], onConnection: noteConnection, signal };
    const events = await this.#client.follow(this.#session, options);
    const { recalled, ending: early } = await this.#recall();

    const read = () => {
      const next = events.next();
      // It is awaited later, or never.
      next.catch(() => {});
      return next;
    };
    let ending = early;
    for (let next = read(); ending === undefined; ) {
      const prompt = this.#prompt();
      const typed = this.#keyboard.take(prompt);
      const arrived = typed ? undefined : await this.#keyboard.wait(prompt, next);
      if (typed) ending = await this.#act(typed).catch((error: unknown) => this.#refused(error));
      if (!arrived) continue;
      if (arrived.done) return left.signal.aborted ? exitCodes.interrupted : exitCodes.done;
      next = read();
      if ("id" in arrived.value && recalled.has(arrived.value.id)) continue;
      this.#present(arrived.value);
      ending = await this.#follow(arrived.value);
    }
    return ending;
  }

  /** Shows the end of the history, and takes up what the session was doing there. */
  async #recall(): Promise<{ recalled: Set<string>; ending: Ending }> {
    const list = (query: { limit: number; types?: string[] }) =>
      this.#client.get("/v1/sessions/:session/events", {
        params: { session: this.#session },
        query: { ...query, order: "desc" },
      });
    const { data, next_page } = await list({ limit: limits.chatHistoryEvents });
    if (next_page) note(`Earlier events: drover logs ${this.#session}`, "dim");
    for (const event of data.toReversed()) this.#present(event);

    const types = ["session.status_idle", "session.status_running", "session.status_rescheduled"];
    const status = data.find(({ type }) => types.includes(type)) ?? (await list({ limit: 1, types })).data[0];
    const ending = status && (await this.#follow(status));
    // How an earlier turn ended is no outcome of this chat.
    this.#hasFailed = false;
    return { recalled: new Set(data.map(({ id }) => id)), ending };
  }

  #present(event: Shown): void {
    if (event.type === "agent.custom_tool_use") this.#customCalls.add(event.id);
    this.#show(event);
  }

  /** Keeps up with what the session is doing, whoever made it do so. */
  async #follow(event: Shown): Promise<Ending> {
    switch (event.type) {
      case "session.status_running":
      case "session.status_rescheduled":
        [this.#isInTurn, this.#agenda] = [true, []];
        return undefined;
      case "user.tool_confirmation":
      case "user.custom_tool_result": {
        const answered = "tool_use_id" in event ? event.tool_use_id : event.custom_tool_use_id;
        this.#agenda = this.#agenda.filter(({ id }) => id !== answered);
        return undefined;
      }
      case "session.status_idle":
        return this.#stopped(event);
      case "session.status_terminated":
      case "session.deleted":
        return exitCodes.failed;
      default:
        return undefined;
    }
  }

  async #stopped(stop: Stopped): Promise<Ending> {
    const { stop_reason, drover } = stop;
    [this.#isInTurn, this.#agenda] = [stop_reason.type === "requires_action", []];
    if (this.#isLeaving) return exitCodes.interrupted;
    if (stop_reason.type !== "requires_action") {
      this.#hasFailed ||= !endedWell(stop);
      return undefined;
    }

    const client = this.#client;
    const session = this.#session;
    const waiting = await client.patiently(() => listApprovals(client, { session_id: session }));
    // The inbox may be ahead of the stream. What is newer is asked once all before it has been shown.
    this.#agenda = waiting.filter(({ id, kind }) =>
      kind === "suspension" ? drover?.cause === "suspended" : stop_reason.event_ids.includes(id),
    );
    const { activity } = (await client.patiently(() => client.get("/v1/sessions/:session", { params: { session } })))
      .drover;
    const needsProgram = activity === "needs_result" && stop_reason.event_ids.some((id) => this.#customCalls.has(id));
    if (needsProgram) note("The session waits for the result of a custom tool, which a program must send.", "yellow");
    return (needsProgram || activity === "paused") && !this.#keyboard.isTerminal ? exitCodes.failed : undefined;
  }

  /** Undefined while it is not the person's turn. */
  #prompt(): Prompt | undefined {
    const [approval] = this.#agenda;
    if (!approval) {
      this.#presented = undefined;
      return this.#isInTurn ? undefined : { text: "> " };
    }
    if (this.#presented !== approval.id) showApproval(approval, note);
    this.#presented = approval.id;
    return { text: promptFor(approval), about: approval.id };
  }

  async #act(typed: Typed): Promise<Ending> {
    if (typed.type === "interrupt") return this.#interrupt();
    const [approval] = this.#agenda;
    if (typed.type === "end") {
      if (this.#isInTurn)
        note(approval ? "This still waits for an answer." : "The turn goes on while a server runs.", "yellow");
      return !this.#keyboard.isTerminal && (approval || this.#hasFailed) ? exitCodes.failed : exitCodes.done;
    }
    if (approval) return this.#answer(approval, typed.text);
    if (isBlank(typed.text)) return undefined;
    const content = [{ type: "text" as const, text: typed.text }];
    this.#own.add((await this.#client.send(this.#session, { type: "user.message", content }))?.id);
    this.#isInTurn = true;
    return undefined;
  }

  async #answer(approval: Approval, line: string): Promise<Ending> {
    const verdict = verdictOf(approval, line);
    if (!verdict) {
      if (this.#keyboard.isTerminal) return undefined;
      note(`${JSON.stringify(line)} is no answer to "${promptFor(approval).trim()}", so this still waits.`, "red");
      return exitCodes.failed;
    }
    if (approval.kind === "suspension" && verdict.result === "deny") {
      note("The session stays suspended.", "yellow");
      return this.#keyboard.isTerminal ? exitCodes.done : exitCodes.failed;
    }
    try {
      const sent = await settle(this.#client, approval, verdict);
      if (this.#keyboard.isTerminal) this.#own.add(sent);
    } catch (error) {
      if (!(error instanceof LateAnswer)) throw error;
      note(error.message, "red");
      this.#hasFailed = true;
    }
    this.#agenda.shift();
    return undefined;
  }

  async #interrupt(): Promise<Ending> {
    const { isTerminal } = this.#keyboard;
    if (!this.#isInTurn) {
      if (isTerminal) note("Ctrl-D leaves.", "dim");
      return isTerminal ? undefined : exitCodes.interrupted;
    }
    this.#isLeaving = !isTerminal;
    await this.#client.send(this.#session, { type: "user.interrupt" });
    // An interrupt does not end a suspension.
    this.#agenda = this.#agenda.filter(({ kind }) => kind === "suspension");
    return undefined;
  }

  /** A person can try again, or try something else. A script cannot. */
  #refused(error: unknown): undefined {
    if (!(error instanceof DroverError && this.#keyboard.isTerminal)) throw error;
    note(error.message, "red");
  }
}
