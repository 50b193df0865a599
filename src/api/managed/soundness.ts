import type { SessionAgent } from "../../protocol/agent.ts";
import { invalid } from "../../protocol/errors.ts";
import { declaredTools } from "../../session/tools/declared.ts";
import type { Services } from "../route.ts";

/** Refuses an agent whose parts do not fit together. `prefix` leads to the agent in the request. */
export async function requireSound(
  agent: SessionAgent,
  { interceptors }: Pick<Services, "interceptors" | "canSearch">,
  prefix = "",
): Promise<void> {
  const names = declaredTools({ agent })
    .filter(({ enabled }) => enabled)
    .map(({ name }) => name);
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice) throw invalid(`${prefix}tools: the tool name "${twice}" is used twice`);
  const objection = interceptors.objection(agent.drover.interceptors ?? {});
  if (objection) throw invalid(`${prefix}drover.interceptors: ${objection}`);
}
