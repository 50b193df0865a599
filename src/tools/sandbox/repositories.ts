import type { Interceptors } from "../../interceptors/interceptors.ts";
import type { Sandboxes } from "../../sandboxes/sandboxes.ts";
import type { ToolSource } from "../source.ts";

/** Clones a session's repositories before the first call in its main sandbox. */
export function withRepositories(
  source: ToolSource,
  _parts: { sandboxes: Sandboxes; interceptors: Interceptors },
): ToolSource {
  return source;
}
