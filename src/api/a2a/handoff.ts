import type { SendRequest } from "../../protocol/a2a/requests.ts";
import type { AgentCard } from "../../protocol/a2a/wire.ts";
import type { Agent } from "../../protocol/agent.ts";
import { describeProblem, invalid } from "../../protocol/errors.ts";
import { handoffExtension, offering } from "../../protocol/handoff.ts";
import { hasEnded } from "../../protocol/invocation.ts";
import { findReceivedWith, handoffIdOf } from "../../store/sandboxes/handoffs.ts";
import type { CallerMessage } from "../invocations/invoke.ts";
import { publicationOf, requirePublished, targetOf } from "../invocations/published.ts";
import { requireInvocation } from "../invocations/read.ts";
import { requireEnvironment, requireSession } from "../lookup.ts";
import type { Call, Services } from "../route.ts";
import { specOf } from "../sandboxes/attach.ts";
import type { AgentCall } from "./call.ts";
import { A2aError } from "./errors.ts";

/** The handoff extension, on the side of the agent that is given the files. */

type Extensions = NonNullable<AgentCard["capabilities"]["extensions"]>;

export function handoffOnCard({ vaults }: Pick<Services, "vaults">, agent: Agent, agentUrl: string): Extensions {
  const accepts = publicationOf(agent)?.handoff;
  if (!accepts) return [];
  const params = { recipient: vaults.signingKey.publicKey.kid, accepts, return_url: `${agentUrl}/tasks/{id}/handoff` };
  return [{ uri: handoffExtension, description: "It goes on with a caller's workspace, and gives it back.", params }];
}

/** What a message with an offer brings. */
export function handoffIn(call: AgentCall, { metadata, taskId }: SendRequest["message"]): CallerMessage["bring"] {
  if (metadata?.[handoffExtension] === undefined) return undefined;
  const { data, error } = offering.safeParse(metadata[handoffExtension]);
  if (error) throw invalid(`message.metadata["${handoffExtension}"]: ${describeProblem(error, "its value")}`);
  const extent = publicationOf(call.agent)?.handoff;
  if (!extent) throw new A2aError("UNSUPPORTED_OPERATION", "This agent takes no handoffs.");
  if (taskId) throw invalid("message.taskId: a handoff opens a task, and cannot join one");
  call.raw.response.setHeader("A2A-Extensions", handoffExtension);

  return async (session) => {
    const { adopt, noteOn, pullFor } = await import("../handoffs/adopt.ts");
    const { environment_id } = targetOf(call.agent).start;
    const ours =
      session?.settings.sandboxes[0] ?? specOf(await requireEnvironment(call.store, call.tenant, environment_id));
    const into = session ?? { agent_id: call.agent.id, environment_id };
    const arrival = await pullFor(call, { token: data.offer, extent, into });
    return {
      content: [{ type: "text", text: call.gate.clean(noteOn(arrival, ours)) }],
      discard: () => arrival.discard(),
      async change(tx, { invocation }) {
        await adopt(tx, call, await requireSession(tx, call.tenant, invocation.session_id), arrival, invocation.id);
      },
    };
  };
}

/** Offers the files as a task left them, to the installation that they came from and no other. */
export async function returnOffer(call: Call<"/:agent/:task", unknown, unknown>): Promise<{ offer: string }> {
  const { store, tenant, params } = call;
  await requirePublished(store, call, params.agent);
  const { invocation, seq } = await requireInvocation(store, call, params.task, params.agent);
  const session = await requireSession(store, tenant, invocation.session_id);
  const received = await findReceivedWith(store, session, invocation.id);
  if (!received) throw new A2aError("UNSUPPORTED_OPERATION", `Task ${invocation.id} was handed no workspace.`);
  if (!hasEnded(invocation)) throw new A2aError("UNSUPPORTED_OPERATION", `Task ${invocation.id} has not ended.`);
  const terms = {
    id: handoffIdOf("returned", invocation.id),
    recipient: received.peer,
    extent: "workspace",
    seq,
    isOwnOnly: true,
  } as const;
  const { offer } = await (await import("../handoffs/offers.ts")).offerSandbox(call, session, terms);
  return { offer };
}
