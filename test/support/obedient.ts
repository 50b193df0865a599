import { execFileSync } from "node:child_process";
import { globSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { scratchFolder } from "./processes.ts";
import { ofType, type Rig, type TestSession, textOf } from "./rig.ts";
import type { Script } from "./scripted/server.ts";
import { apiKey } from "./server-process.ts";

const marker = "Make this call: ";

/** A model that makes the call that the last message spells out, so that a test can steer a session turn by turn. */
export const obedient: Script = ({ messages }) => {
  const last = messages.at(-1);
  const at = last?.role === "user" ? last.text.lastIndexOf(marker) : -1;
  return at < 0 ? { text: "done" } : { calls: [JSON.parse(last.text.slice(at + marker.length).split("\n")[0])] };
};

export const order = (name: string, input: object) => marker + JSON.stringify({ name, input });

/** One turn with one call. `id` is that of its result, the first event at which its changes are there. */
export async function call(session: TestSession, name: string, input: object) {
  const events = await session.turn(order(name, input));
  const [result] = ofType(events, "agent.tool_result");
  return { text: result && textOf(result), id: result?.id, events };
}

export const shell = (session: TestSession, command: string, more = {}) => call(session, "bash", { command, ...more });
export const output = async (session: TestSession, command: string, more = {}) =>
  (await shell(session, command, more)).text;

/** The hand dies, and all that it had on disk is gone. */
export async function loseHand({ server }: Rig): Promise<void> {
  await server.stop("SIGKILL");
  await server.killHand();
  rmSync(join(server.data, "hand"), { recursive: true });
  await server.start();
}

/** Downloads a workspace, and returns the folder that it is unpacked in. */
export async function downloaded(session: TestSession, query = ""): Promise<string> {
  const url = `${session.rig.server.url}/drover/v1/sessions/${session.id}/workspace?${query}`;
  const response = await fetch(url, { headers: { "x-api-key": apiKey } });
  if (!response.ok) throw new Error(await response.text());
  const folder = scratchFolder();
  execFileSync("tar", ["-xp", "-C", folder], { input: Buffer.from(await response.arrayBuffer()), stdio: "pipe" });
  return folder;
}

/** The content of every blob. One that is being collected may go while it is read. */
export function blobsOf({ server }: Rig): string[] {
  return globSync("**", { cwd: join(server.data, "blobs"), withFileTypes: true }).flatMap((file) => {
    try {
      return file.isFile() ? readFileSync(join(file.parentPath, file.name), "latin1") : [];
    } catch {
      return [];
    }
  });
}
