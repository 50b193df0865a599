import { Server } from "node:net";

/** Loaded ahead of programs that would listen on every interface. This is where `listen` binds, without a look-up. */
const server = Server.prototype as Server & { _listen2(...args: unknown[]): void };
const bind = Reflect.get(server, "_listen2");
server._listen2 = function (_address, port, _family, ...rest) {
  bind.call(this, "127.0.0.1", port, 4, ...rest);
  console.error(`bound to ${JSON.stringify(this.address())}`);
};
