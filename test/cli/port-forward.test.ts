import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { call, obedient, output, shell } from "../support/obedient.ts";
import { cleanEnv, droverBin, launch, until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";

const rig = sharedRig();

/** Serves a page, and echoes one short WebSocket message after another. A process is started for each connection. */
const devServer = String.raw`
while read -r name value && [[ $name != $'\r' ]]; do [[ ${"${name,,}"} == sec-websocket-key: ]] && key=${"${value%$'\\r'}"}; done
[[ $key ]] || { printf 'HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello'; exit; }
accept=$(printf "$(printf %s "$key"258EAFA5-E914-47DA-95CA-C5AB0DC85B11 | sha1sum | cut -c1-40 | sed 's/../\\x&/g')" | base64)
printf 'HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n' "$accept"
take() { dd bs=1 count=$1 status=none | od -An -tu1 -w256; }
while head=($(take 6)) && ((head[0] == 129)); do
  data=($(take $((head[1] - 128)))); frame="\\x81\\x$(printf %x $((head[1] - 128)))"
  for ((i = 0; i < head[1] - 128; i++)); do frame+="\\x$(printf %x $((data[i] ^ head[2 + i % 4])))"; done
  printf "$frame"
done`;

const listening = (port, command, family = "TCP4") =>
  `socat -t 30 ${family}-LISTEN:${port},fork,reuseaddr EXEC:'${command}' &>/dev/null & until grep -q :${port.toString(16).toUpperCase()} /proc/net/tcp*; do sleep 0.02; done`;

async function forwarding(session, ...args) {
  const command = launch(
    process.execPath,
    [droverBin, "port-forward", session.id, ...args, "--local-port", "0", "--data", rig.server.data],
    {
      env: cleanEnv(rig.server.home),
    },
  );
  const [, port] = await command.printed(/forwarding 127\.0\.0\.1:(\d+)/);
  return {
    ...command,
    port: Number(port),
    async [Symbol.asyncDispose]() {
      command.child.kill();
      expect((await command.ended).code).toBe(0);
    },
  };
}

test("reaches a dev server, WebSockets included, and keeps its sandbox awake for as long as it runs", async () => {
  const session = await rig.sessionIn({ pause_after_seconds: 1 }, obedient, {
    config: { networking: { type: "limited" } },
  });
  await call(session, "write", { file_path: "serve.sh", content: devServer });
  await shell(session, listening(8080, "bash serve.sh"));
  await until(async () => (await session.sandbox()).state === "paused");
  {
    await using forward = await forwarding(session, "8080");
    const pages = await Promise.all(
      Array.from({ length: 12 }, async () => (await fetch(`http://127.0.0.1:${forward.port}/`)).text()),
    );
    expect(pages).toEqual(Array(12).fill("hello"));
    await setTimeout(2500);
    expect((await session.sandbox()).state).toBe("running");

    const socket = new WebSocket(`ws://127.0.0.1:${forward.port}/`);
    await once(socket, "open");
    for (const text of ["one", "two"]) {
      socket.send(text);
      expect((await once(socket, "message"))[0].data).toBe(text);
      // A call and its checkpoint come between, and the connection lasts.
      await shell(session, "touch f");
    }
    socket.close();
  }
  await until(async () => (await session.sandbox()).state === "paused");
  await session.expectUsable();
});

test("carries a large stream whole, and an answer that comes after the client has finished sending", async () => {
  const session = await rig.session(obedient);
  await shell(session, listening(9000, "sha256sum", "TCP6").replace("fork", "bind=[::1],fork"));
  await using forward = await forwarding(session, "9000");
  const data = randomBytes(20 * 2 ** 20);
  const answer = await buffer(connect({ port: forward.port, host: "127.0.0.1", allowHalfOpen: true }).end(data));
  expect(answer.toString()).toContain(createHash("sha256").update(data).digest("hex"));
  await expect
    .poll(() => output(session, "grep -l forward[.]sock /proc/[0-9]*/cmdline | wc -l"), { timeout: 20_000 })
    .toBe("0\n");
});

test("says why a port cannot be reached, and the route takes nothing but a keyed upgrade", async () => {
  const session = await rig.session(obedient);
  await using forward = await forwarding(session, "9999");
  await expect(fetch(`http://127.0.0.1:${forward.port}/`)).rejects.toThrow();
  await forward.printed(/nothing in the sandbox answers on port 9999/);
  expect(await session.drover("GET", "ports/9999")).toMatchObject({ status: 400 });
  expect(await session.drover("GET", "ports/70000")).toMatchObject({ status: 400 });

  const unkeyed = connect(Number(new URL(rig.server.url).port), "127.0.0.1");
  unkeyed.write(
    `GET /drover/v1/sessions/${session.id}/ports/80 HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: drover-tcp\r\n\r\n`,
  );
  expect((await buffer(unkeyed)).toString()).toMatch(/^HTTP\/1.1 401/);
  await session.expectUsable();
});
