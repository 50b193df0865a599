import type { SessionAgent } from "../protocol/agent.ts";
import { type Point, points, type TenantPolicy } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";
import { commonInterceptors } from "../session/threads/common.ts";
import type { Policies } from "../store/identity/policies.ts";
import type { Installed, Scene } from "./interceptors.ts";

/** Who stands at each point for one agent, in order. */
export type LineUp = Readonly<Record<Point, readonly Installed[]>>;

/** Works a line-up out once for each agent, and again when its tenant's policy has changed. */
export function lineUps(installed: readonly Installed[], policies: Pick<Policies, "of">): (scene: Scene) => LineUp {
  const known = new WeakMap<SessionAgent, { policy: TenantPolicy; lineUp: LineUp }>();
  return ({ session, settings: { agent } }) => {
    const policy = policies.of(session.tenant);
    const last = known.get(agent);
    if (last?.policy === policy) return last.lineUp;
    const lineUp = lineUpOf(installed, new Map(Object.entries(commonInterceptors(agent))), policy);
    known.set(agent, { policy, lineUp });
    return lineUp;
  };
}

function lineUpOf(installed: readonly Installed[], choices: Map<string, boolean>, policy: TenantPolicy): LineUp {
  for (const name of policy.mandatory_interceptors) choices.set(name, true);
  const gone = [...choices].filter(([name, isOn]) => isOn && !installed.some((each) => each.name === name));
  const active = [
    ...gone.map(([name]) => standIn(name)),
    ...installed.filter((each) => each.mandatory || (choices.get(each.name) ?? each.default)),
  ];
  const at = (point: Point) => active.filter((each) => each.points.includes(point));
  // The mask is the last thing put on and the first taken off, so that all the others see real values.
  const isMask = ({ name }: Installed) => Number(name === "personal_data");
  return {
    user_input: at("user_input"),
    before_model: at("before_model"),
    after_model: at("after_model").sort((a, b) => isMask(b) - isMask(a)),
    before_tool: at("before_tool"),
    after_tool: at("after_tool"),
  };
}

/** For one that is required and is no longer here. Nobody knows where it stood, so it blocks everywhere. */
function standIn(name: string): Installed {
  const block = () => ({ action: "block", reason: `the interceptor ${name} is required, and this server lacks it` });
  return {
    name,
    interceptor: Object.fromEntries(points.map((point) => [point, block])),
    points,
    default: true,
    mandatory: true,
    timeout_ms: limits.interceptorMs,
    on_failure: "block",
  };
}
