import { connect, createServer, type Socket } from "node:net";
import { listen } from "../support/network.ts";

/** The network between a node and its database. A test changes its fields to stall, cut and mend it. */
export class Line implements Disposable {
  url = "";
  /** While it is, each new connection is closed at once. */
  isCut = false;
  /** Decides about each packet that the node sends, and may take its time. Later ones keep behind it. */
  passes: (packet: Buffer, node: Socket) => boolean | Promise<boolean> = () => true;
  /** When each connection was asked for. */
  readonly dialled: number[] = [];
  readonly #sockets: Socket[] = [];
  readonly #server = createServer();

  static async to(url: string, given: Partial<Pick<Line, "isCut" | "passes">> = {}): Promise<Line> {
    const line = Object.assign(new Line(), given);
    line.#server.on("connection", (node) => line.#carry(node, Number(new URL(url).port)));
    line.url = Object.assign(new URL(url), { port: await listen(line.#server) }).href;
    return line;
  }

  /** From now on, notes when a packet holds this. */
  timesOf(part: string | Buffer): number[] {
    const { passes } = this;
    const times: number[] = [];
    this.passes = (packet, node) => {
      if (packet.includes(part)) times.push(performance.now());
      return passes(packet, node);
    };
    return times;
  }

  cut(): void {
    this.isCut = true;
    for (const socket of this.#sockets.splice(0)) socket.destroy();
  }

  [Symbol.dispose](): void {
    this.#server.close();
    this.cut();
  }

  #carry(node: Socket, port: number): void {
    this.dialled.push(performance.now());
    if (this.isCut) return void node.destroy();
    const database = connect(port, "127.0.0.1");
    for (const socket of [node, database]) this.#sockets.push(socket.setNoDelay().on("error", () => {}));
    let sent = Promise.resolve();
    node.on("data", (packet: Buffer) => {
      const passes = this.passes(packet, node);
      sent = sent.then(async () => {
        if (await passes) database.write(packet);
      });
    });
    node.on("close", () => void sent.then(() => database.end()));
    database.pipe(node);
  }
}
