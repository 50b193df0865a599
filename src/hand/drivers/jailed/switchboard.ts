import type { Socket } from "node:net";
import { limits } from "../../../protocol/limits.ts";

/** Sorts a guest's connections by the name on their first line. One that nobody waits for is dropped. */
export class Switchboard {
  readonly #expected = new Map<string, (socket: Socket) => void>();
  readonly #strangers = new Set<Socket>();

  /** The socket is paused, just after its name. If the guest never calls, this never settles. */
  expect(name: string): Promise<Socket> {
    return new Promise((resolve) => this.#expected.set(name, resolve));
  }

  readonly accept = (socket: Socket): void => {
    socket.on("error", () => {}).on("close", () => this.#strangers.delete(socket));
    if (this.#strangers.add(socket).size > limits.guestStrangersMax) return void socket.destroy();
    let name = "";
    const read = () => {
      for (let byte: Buffer | null; (byte = socket.read(1) as Buffer | null); name += byte.toString("latin1")) {
        if (byte[0] !== 0x0a && name.length < limits.guestLineBytesMax) continue;
        socket.off("readable", read);
        return byte[0] === 0x0a ? this.#connect(name, socket) : socket.destroy();
      }
    };
    socket.on("readable", read).on("end", () => socket.destroy());
  };

  #connect(name: string, socket: Socket): void {
    const resolve = this.#expected.get(name);
    this.#expected.delete(name);
    this.#strangers.delete(socket);
    if (resolve) resolve(socket);
    else socket.destroy();
  }
}
