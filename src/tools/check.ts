import { z } from "zod";
import { readBounded } from "../net/bounded.ts";
import type { Link } from "../policy/chain.ts";
import { causeOf } from "../protocol/errors.ts";
import type { Subjects } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";
import { timeoutSignal } from "../protocol/timeout.ts";
import type { Tool } from "../session/tools/tool.ts";
import { type GatewayParts, senderOf } from "./parts.ts";
import type { Context } from "./source.ts";

const answer = z.union([
  z.object({ action: z.literal("pass") }),
  z.object({ action: z.literal("block"), reason: z.string() }),
]);

/** The check that a tool declares, if any: an endpoint that is shown the call, and must say that it may run. */
export function checkLink(
  { guarded, gate }: GatewayParts,
  context: Context,
  id: string,
  { rules: { check } }: Tool,
): Link<Subjects["before_tool"]>[] {
  if (!check) return [];
  const { session, state } = context;
  const { agent, owner, purpose = null } = state.settings;
  const about = { id: session.id, agent_id: agent.id, end_user: owner.end_user, purpose, marks: state.exposure.marks };

  async function problemWith(url: string, { name, input }: Subjects["before_tool"]): Promise<string | undefined> {
    const response = await guarded.fetchFor(senderOf(context))(url, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ session: about, call: { id, name, input } }),
      redirect: "error",
      signal: AbortSignal.any([context.signal, timeoutSignal(limits.checkMs)]),
    });
    const body = await readBounded(response, limits.checkBytesMax);
    if (!response.ok) return `it answered ${response.status}`;
    const { data } = answer.safeParse(JSON.parse(body.toString()));
    return data ? ("reason" in data ? data.reason : undefined) : "its answer is neither a pass nor a block";
  }

  return [
    {
      rule: "check",
      async judge(call) {
        const problem = await problemWith(check.url, call).catch(causeOf);
        if (problem === undefined) return undefined;
        return { action: "block", reason: `it failed its check: ${gate.clean(clip(problem, limits.errorCharsMax))}` };
      },
    },
  ];
}
