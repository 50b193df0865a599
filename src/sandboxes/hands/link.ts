import { EventEmitter, once } from "node:events";
import type { Socket } from "node:net";
import { messageOf } from "../../protocol/errors.ts";
import type { HandInfo, HandMethod, HandRequest } from "../../protocol/hand.ts";
import { limits } from "../../protocol/limits.ts";
import type { SandboxRef } from "../../protocol/sandbox.ts";
import { timeoutSignal } from "../../protocol/timeout.ts";
import { type HandConnection, HandLost } from "../connection.ts";
import { askPatiently, forwardOver, greet, type HandClient } from "../hand-client.ts";

/**
 * One server's connection to one joined hand. A request outlasts a broken connection, and fails once the hand is lost.
 * Silence is counted in beats and not by a clock, so a server that was itself frozen takes no hand for dead.
 */
export class HandLink implements HandClient, Disposable {
  /** Why it could last not be dialled. */
  trouble = "it does not answer";
  readonly #id: string;
  readonly #dial: (signal: AbortSignal) => Promise<Socket>;
  readonly #connected: () => void;
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #open: { connection: HandConnection; info: HandInfo } | undefined;
  #info: HandInfo | undefined;
  #dialling: Promise<void> | undefined;
  #bytesHeard = 0;
  #missed = 0;
  #isClosed = false;

  constructor(id: string, dial: (signal: AbortSignal) => Promise<Socket>, connected: () => void) {
    this.#id = id;
    this.#dial = dial;
    this.#connected = connected;
  }

  get isReachable(): boolean {
    return !!this.#open && this.#missed < 2;
  }

  get isLost(): boolean {
    return this.#isClosed || this.#missed >= limits.handBeatsMissed;
  }

  /** Any byte counts as an answer, as a ping's own may wait behind a checkpoint. */
  beat(): void {
    const { connection } = this.#open ?? {};
    const bytes = connection?.bytesRead ?? this.#bytesHeard;
    this.#missed = bytes === this.#bytesHeard ? this.#missed + 1 : 0;
    this.#bytesHeard = bytes;
    if (this.isLost) this.giveUp();
    else connection?.request({ method: "ping" }, { timeoutMs: limits.handDialMs }).catch(() => {});
    void this.connect();
  }

  /** Fails all that is waiting. It is lost until it has been dialled again. */
  giveUp(): void {
    this.#missed = limits.handBeatsMissed;
    this.#open?.connection.close();
    this.#changes.emit("change");
  }

  /** One try, unless it is connected. It never throws. */
  connect(): Promise<void> {
    if (this.#open || this.#isClosed) return Promise.resolve();
    return (this.#dialling ??= this.#connect()
      .catch((error: unknown) => void (this.trouble = messageOf(error)))
      .finally(() => (this.#dialling = undefined)));
  }

  async info(): Promise<HandInfo> {
    return this.#info ?? (await this.#opened()).info;
  }

  async forward(sandbox: SandboxRef, port: number): Promise<Socket> {
    await this.#opened();
    const socket = await this.#dial(timeoutSignal(limits.handDialMs));
    // Nothing else would end it if the hand froze.
    const drop = () => {
      if (this.isLost) socket.destroy();
    };
    this.#changes.on("change", drop);
    socket.on("close", () => this.#changes.off("change", drop));
    return forwardOver(socket, sandbox, port);
  }

  request<Method extends HandMethod>(request: HandRequest & { method: Method }, signal?: AbortSignal) {
    return askPatiently<Method>(async () => (await this.#opened(signal)).connection, request, signal);
  }

  [Symbol.dispose](): void {
    this.#isClosed = true;
    this.giveUp();
  }

  async #opened(signal?: AbortSignal) {
    while (!this.#open || this.#open.connection.isClosed) {
      if (this.isLost) throw new HandLost("its hand has stopped answering");
      await once(this.#changes, "change", { signal });
    }
    return this.#open;
  }

  async #connect(): Promise<void> {
    const open = await greet(await this.#dial(timeoutSignal(limits.handDialMs)), limits.handDialMs);
    if (this.#isClosed || open.info.journal !== this.#id) {
      open.connection.close();
      throw new Error("another hand answers there");
    }
    [this.#open, this.#info, this.#missed, this.#bytesHeard] = [open, open.info, 0, 0];
    void open.connection.closed.then(() => {
      this.#open = undefined;
      this.trouble = "it does not answer";
      if (!this.isLost) void this.connect();
    });
    this.#changes.emit("change");
    this.#connected();
  }
}
