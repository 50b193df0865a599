import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

interface Link {
  readonly server: Socket;
  readonly hand: Socket;
  /** What the server has sent since the network became slow. */
  delayed?: Buffer[];
}

/** The network between the servers and one hand. It can be slow enough that a request outlives its sender. */
export async function startRelay(handPort: number) {
  const links = new Set<Link>();
  const listener = createServer({ noDelay: true }, (server) => {
    const link: Link = { server, hand: connect({ host: "127.0.0.1", port: handPort, noDelay: true }) };
    const { hand } = link;
    links.add(link);
    for (const socket of [server, hand]) socket.on("error", () => {});
    server.on("data", (bytes: Buffer) => (link.delayed ? link.delayed.push(bytes) : hand.write(bytes)));
    server.on("close", () => link.delayed ?? hand.destroy());
    hand.on("data", (bytes: Buffer) => server.destroyed || server.write(bytes));
    hand.on("close", () => links.delete(link) && server.destroy());
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");

  function deliver(link: Link): void {
    const bytes = Buffer.concat(link.delayed ?? []);
    link.delayed = undefined;
    link.hand.write(bytes);
    // Its answers have nowhere to go, but it is given time to act.
    if (link.server.destroyed) setTimeout(() => link.hand.destroy(), 5000).unref();
  }

  return {
    address: `127.0.0.1:${(listener.address() as AddressInfo).port}`,
    delay(): void {
      for (const link of links) link.delayed ??= [];
    },
    /** Lets the living go on at once. Returns what delivers the last requests of the dead. */
    resume(): () => void {
      const dead = [...links].filter((link) => link.delayed && link.server.destroyed);
      for (const link of links) if (link.delayed && !link.server.destroyed) deliver(link);
      return () => dead.filter((link) => link.delayed).forEach(deliver);
    },
    [Symbol.dispose](): void {
      listener.close();
      for (const link of links) link.hand.destroy();
    },
  };
}

export type Relay = Awaited<ReturnType<typeof startRelay>>;
