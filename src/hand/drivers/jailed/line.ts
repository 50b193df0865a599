import type { Socket } from "node:net";
import { limits } from "../../../protocol/limits.ts";

/** Orders to one process of a guest, which answers some of them, in turn. A guest that breaks that rule is ended. */
export class Line {
  readonly #socket: Socket;
  readonly #waiting: ((answer: string | undefined) => void)[] = [];
  #unread = "";

  constructor(socket: Socket, endGuest: () => void) {
    this.#socket = socket;
    socket.on("data", (chunk: Buffer) => this.#receive(chunk.toString("latin1")));
    socket.on("close", () => {
      endGuest();
      for (const resolve of this.#waiting.splice(0)) resolve(undefined);
    });
  }

  tell(order: string): void {
    this.#socket.write(`${order}\n`);
  }

  /** Resolves to undefined if the guest has ended. */
  async ask(order: string): Promise<string | undefined> {
    if (this.#socket.destroyed) return undefined;
    this.tell(order);
    const deadline = setTimeout(() => this.#socket.destroy(), limits.guestAnswerMs);
    const answer = await new Promise<string | undefined>((resolve) => this.#waiting.push(resolve));
    clearTimeout(deadline);
    return answer;
  }

  #receive(text: string): void {
    const answers = (this.#unread + text).split("\n");
    const isTooLong = answers.some(({ length }) => length > limits.guestLineBytesMax);
    this.#unread = answers.pop() ?? "";
    if (isTooLong || answers.length > this.#waiting.length) this.#socket.destroy();
    else for (const answer of answers) this.#waiting.shift()?.(answer);
  }
}
