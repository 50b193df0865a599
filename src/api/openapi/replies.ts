import { readFile } from "node:fs/promises";

export type Schema = Readonly<Record<string, unknown>>;

/** The replies that are JSON. The build makes this from the routes' types. */
export interface Replies {
  readonly schemas: Record<string, Schema>;
  /** By method and path, as in `GET /v1/agents/:agent`. */
  readonly routes: Record<string, Schema>;
}

export async function readReplies(): Promise<Replies> {
  return JSON.parse(await readFile(new URL("replies.json", import.meta.url), "utf8")) as Replies;
}
