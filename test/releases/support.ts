import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { digestOf } from "../../src/blobs/blobs.ts";
import type { Holder } from "../identity/support.ts";
import { Clock } from "../support/clock.ts";
import type { Rig } from "../support/rig.ts";
import type { Json, ScriptedCall } from "../support/scripted/shapes.ts";

/** Each `VERSION.tar.gz` there holds a data folder, `data`, and what its server said of it, `recorded.json`. */
export const releasesFolder = join(import.meta.dirname, "..", "fixtures", "releases");

export interface Recorded {
  /** The server's time at the end. Its workflow wakes, and its deployment fires, by `due`. */
  at: number;
  due: string;
  /** Ids and made-up secrets, by what they are for. */
  names: Record<string, string>;
  /** By tenant, and then by path. */
  replies: Record<string, Record<string, Json>>;
}

/** A message that has the model `obliging` make these calls. */
export const ordering = (...calls: ScriptedCall[]) => `Calls: ${JSON.stringify(calls)}`;

/** Starts a server whose time of day is `at`. */
export async function startAt(rig: Rig, at: number, allow_private: string[]): Promise<Clock> {
  rig.model.add(({ messages }) => {
    const [, calls] = /^Calls: (.*)/m.exec(messages.at(-1).text) ?? [];
    return calls ? { reasoning: "As told.", calls: JSON.parse(calls) } : { text: "Done." };
  }, "obliging");
  const clock = new Clock(rig.server);
  writeFileSync(join(rig.server.home, "clock"), `${at - Date.now()}`);
  await rig.start({ config: { egress: { allow_private } } });
  return clock;
}

/** These are cursors, or tell of the present moment or of this machine, and not of what is stored. */
const passing = /^((next|prev)_(page|poll)|now|duration_seconds|last_used_at|enforcement|hand_id)$/;

/** A reply as it is recorded: JSON, or else the digest of its bytes. */
export async function read(holder: Holder, path: string): Promise<Json> {
  const response = await holder.fetch("GET", path);
  if (!/^application\/json\b/.test(response.headers.get("content-type")))
    return { status: response.status, sha256: digestOf(await response.bytes()) };
  const lasting = (key: string, value: Json) => {
    if (value?.type === "sandbox") return { ...value, state: null, usage: null };
    return passing.test(key) ? undefined : value;
  };
  return { status: response.status, body: JSON.parse(await response.text(), lasting) };
}
