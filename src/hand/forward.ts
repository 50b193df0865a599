import type { Socket } from "node:net";
import { addAbortSignal, type Duplex, Transform } from "node:stream";
import { limits } from "../protocol/limits.ts";
import { type Guest, guestSockets } from "./drivers/driver.ts";
import type { Sandbox } from "./sandbox.ts";

/** Connections into one guest. The guest dials back, so they are made one at a time to tell which is which. */
class Forwards {
  readonly #guest: Guest;
  #turn: Promise<unknown> = Promise.resolve();
  #expecting: ((socket: Socket) => void) | undefined;
  #count = 0;

  constructor(guest: Guest) {
    this.#guest = guest;
  }

  connect(port: number): Promise<Socket> {
    if (this.#count >= limits.forwardsMax)
      throw new Error(`it already has ${limits.forwardsMax} forwarded connections`);
    this.#count++;
    const connected = this.#turn.then(() => this.#dial(port));
    this.#turn = connected.then(
      (socket) => void socket.on("close", () => this.#count--),
      () => this.#count--,
    );
    return connected;
  }

  async #dial(port: number): Promise<Socket> {
    await this.#guest.listen("forward", (socket) => (this.#expecting ? this.#expecting(socket) : socket.destroy()));
    const { promise, resolve, reject } = Promise.withResolvers<Socket>();
    this.#expecting = resolve;
    const over = new AbortController();
    const deadline = setTimeout(() => over.abort(), limits.forwardConnectMs);
    // A server that was told `localhost` may listen on either address. Once one side ends, the other may go on answering.
    const bridge = (address: string) =>
      `socat -t ${limits.egressIdleMs / 1000} ${address}:${port} UNIX-CONNECT:${guestSockets.forward}`;
    const script = `${bridge("TCP4:127.0.0.1")} 2>/dev/null || ${bridge("TCP6:[::1]")}`;
    const fail = () => reject(new Error(`nothing in the sandbox answers on port ${port}`));
    const ended = this.#guest.run({ script, stdout() {}, stderr() {}, signal: over.signal });
    over.signal.addEventListener("abort", fail);
    // A quick exchange can be over before its connection has been accepted.
    ended.then((status) => status === 0 || fail(), reject);
    try {
      return (await promise).on("error", () => {}).on("close", () => over.abort());
    } finally {
      this.#expecting = undefined;
      clearTimeout(deadline);
    }
  }
}

const forwards = new WeakMap<Guest, Forwards>();

/** A connection to a port on the sandbox's loopback, or for port 0 to nothing. It keeps the sandbox awake. */
export async function forward(sandbox: Sandbox, port: number): Promise<Duplex> {
  using held = new DisposableStack();
  held.use(sandbox.use());
  const { guest } = await sandbox.awake();
  const ofGuest = forwards.get(guest) ?? new Forwards(guest);
  forwards.set(guest, ofGuest);
  const socket: Duplex =
    port === 0 ? new Transform({ transform: (_chunk, _encoding, done) => done() }) : await ofGuest.connect(port);
  const kept = held.move();
  addAbortSignal(
    sandbox.closed,
    socket.on("error", () => {}),
  );
  return socket.on("close", () => kept.dispose());
}
