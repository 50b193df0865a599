import { contextPath, threadContextsPath } from "../../protocol/tools.ts";
import type { ThreadState } from "../state.ts";
import { readsFiles } from "../tools/declared.ts";

/** How a thread gets at what has been paged out of its context: in a folder of the sandbox, by `recall`, or not at all. */
export type WayBack = `/${string}` | "recall" | "none";

export function wayBackOf(state: ThreadState): WayBack {
  const agent = state.spec?.agent;
  if (agent?.type === "inline" && agent.tools === "none") return "none";
  return readsFiles(state.settings) ? contextFolderOf(state) : "recall";
}

export function contextFolderOf({ spec, thread }: ThreadState): `/${string}` {
  return spec ? `${threadContextsPath}/${thread}` : contextPath;
}
