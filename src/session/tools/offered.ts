import type { AttachedSandbox } from "../../protocol/environment.ts";
import type { ToolCall } from "../../protocol/reply.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import type { Settings } from "../../protocol/settings.ts";
import { isSandboxTool } from "../../protocol/tools.ts";
import { memoised } from "../context/size.ts";
import { wayBackOf } from "../context/way-back.ts";
import { withCard } from "../delegation/tools.ts";
import type { ThreadState } from "../state.ts";
import { answerTool } from "../threads/answer.ts";
import { threadTools } from "../threads/offered.ts";
import { declaredTools } from "./declared.ts";
import { mcpTools } from "./mcp.ts";
import { withSearch } from "./search.ts";
import { intrinsic, type Tool } from "./tool.ts";

const recall = intrinsic("recall", "server");

export function intrinsicTools({ drover }: Settings["agent"], { hasStores }: { hasStores: boolean }): Tool[] {
  return [
    ...(drover.blackboard || drover.team
      ? [intrinsic("blackboard_get", "server"), intrinsic("blackboard_set", "server")]
      : []),
    ...(hasStores ? [intrinsic("memory_search", "server", "always_allow", ["reads_private"])] : []),
    ...(drover.ask_user ? [intrinsic("ask_user", "client")] : []),
    ...(drover.request_access ? [intrinsic("request_access", "server", "always_ask")] : []),
  ];
}

/** By settings, which are each thread's own, and then by the lists of MCP servers. */
const catalogues = memoised((_settings: Settings) => new WeakMap<object, ReadonlyMap<string, Tool>>());

/** Every tool that the thread knows of, enabled or not, by name. */
export function toolsByName({ settings, spec, lists }: ThreadState): ReadonlyMap<string, Tool> {
  const known = catalogues(settings).get(lists);
  if (known) return known;
  const tools = new Map<string, Tool>();
  // A custom tool keeps its name, even if one of ours has it too. No server can take a name from either.
  const ours = [
    ...intrinsicTools(settings.agent, { hasStores: settings.stores.length > 0 }),
    ...threadTools(settings, spec),
  ];
  for (const tool of [...declaredTools(settings), ...ours, ...mcpTools(settings, lists)])
    if (!tools.get(tool.name)?.enabled) tools.set(tool.name, tool);
  // Any agent may be asked for an answer, and its thread cannot end without this.
  const answer = spec?.answer && answerTool(spec.answer);
  if (answer) tools.set(answer.name, answer);
  catalogues(settings).set(lists, tools);
  return tools;
}

export function isGranted({ turn }: ThreadState, name: string): boolean {
  return turn.grants.some((grant) => grant.type === "tool" && grant.name === name);
}

/** All that the model may call, whether or not it has been shown their schemas. */
export function usableTools(state: ThreadState): Tool[] {
  return [...toolsByName(state).values()].filter(({ enabled, name }) => enabled || isGranted(state, name));
}

/** What a prompt shows. `recall` appears only once there is something to recall, and no other way to. */
export function offeredTools(state: ThreadState, hasPagedOut = state.pagedThrough > 0): readonly Tool[] {
  const tools = withSearch(usableTools(state), state).map((tool) => withCard(state, tool));
  const recalls = hasPagedOut && wayBackOf(state) === "recall" && !tools.some(({ name }) => name === recall.name);
  return recalls ? [...tools, recall] : tools;
}

export function toolNamed(state: ThreadState, name: string): Tool | undefined {
  const known = toolsByName(state).get(name);
  if (known && (known.enabled || isGranted(state, name))) return known;
  return offeredTools(state).find((tool) => tool.name === name);
}

/** Where a call that a hand runs takes place. */
export function sandboxOf({ sandboxes }: Settings, { name, input }: ToolCall): AttachedSandbox | undefined {
  const wanted = (isSandboxTool(name) ? input.sandbox : undefined) ?? mainSandbox;
  return sandboxes.find((sandbox) => sandbox.name === wanted);
}

const readers = new Set([
  "read",
  "glob",
  "grep",
  "recall",
  "memory_search",
  "blackboard_get",
  "web_fetch",
  "web_search",
]);

export function changesNothing({ runner, name }: Pick<ToolCall, "runner" | "name">): boolean {
  return (runner === "sandbox" || runner === "server" || runner === "web") && readers.has(name);
}
