import { once } from "node:events";
import { chmodSync, closeSync, openSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { basename } from "node:path";
import { type Guest, type GuestSocket, guestSockets } from "./driver.ts";

/** Listens in a folder that the guest sees, until `ended`. The connections end then too. */
export function socketsIn(folder: string, ended: Promise<void>): Guest["listen"] {
  const listening: Partial<Record<GuestSocket, Promise<void>>> = {};
  return (socket, accept) => (listening[socket] ??= listenIn(folder, basename(guestSockets[socket]), accept, ended));
}

export async function listenIn(
  folder: string,
  name: string,
  accept: (client: Socket) => void,
  ended: Promise<void>,
): Promise<void> {
  // A socket's path may be only 107 bytes long, so it is named through its folder's descriptor.
  const fd = openSync(folder, "r");
  const path = `/proc/self/fd/${fd}/${name}`;
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true }, (client) => {
    clients.add(client.on("close", () => clients.delete(client)));
    accept(client);
  });
  void ended.then(() => {
    server.close();
    closeSync(fd);
    for (const client of clients) client.destroy();
  });
  await once(server.listen(path), "listening");
  server.on("error", () => {});
  chmodSync(path, 0o666);
}
