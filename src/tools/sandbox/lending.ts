import { targetOf } from "../../net/destination.ts";
import { matchesHost } from "../../net/guard.ts";
import { agentHeaderOf, type EgressRules, type Loan } from "../../protocol/egress.ts";
import type { Warning } from "../../protocol/entries.ts";
import type { AttachedSandbox } from "../../protocol/environment.ts";
import type { Lending } from "../../protocol/hand.ts";
import { limits } from "../../protocol/limits.ts";
import { mainSandbox } from "../../protocol/sandbox.ts";
import { withMarks } from "../../protocol/trust.ts";
import { type EgressPolicy, egressRulesOf } from "../../sandboxes/egress.ts";
import { volumeMarks } from "../../sandboxes/volumes.ts";
import { stanceOf } from "../../session/threads/stance.ts";
import type { Turn } from "../../session/turn.ts";
import type { Blocks } from "../../store/identity/blocks.ts";
import type { SecretVariable, Vaults } from "../../vault/vaults.ts";
import { holderOf, senderOf } from "../parts.ts";
import type { Context } from "../source.ts";

export interface Lenders {
  readonly vaults: Pick<Vaults, "variablesOf" | "tokensOf">;
  readonly blocks: Pick<Blocks, "hostsOf">;
}

/** What goes to a sandbox's hand with a call. Secrets are read anew each time, and only by a session that has some. */
export async function lendingOf(
  { vaults, blocks }: Lenders,
  policy: EgressPolicy,
  context: Context,
  sandbox: AttachedSandbox,
): Promise<{ lending: Lending; unreachable: Warning[] }> {
  const { session, state } = context;
  const { agent, vault_ids } = state.settings;
  const { networking } = sandbox.config;
  const isMain = sandbox.name === mainSandbox;
  const repositories = isMain ? state.settings.repositories : [];
  const secrets = vault_ids.length > 0 ? await vaults.variablesOf(holderOf(context)) : [];
  const tokens = repositories.length > 0 ? await vaults.tokensOf(holderOf(context)) : {};
  const mcpServers = networking.type === "limited" && networking.allow_mcp_servers ? agent.mcp_servers : [];
  const loan: Loan = {
    ms: limits.loanMs,
    agent: agentHeaderOf(senderOf(context)),
    mcp_hosts: mcpServers.map(({ url }) => targetOf(new URL(url)).host),
    granted_hosts: state.turn.grants.flatMap((grant) => (grant.type === "host" ? grant.host : [])),
    answers: answersIn(state.turn),
    credentials: secrets.map(({ credential_id: id, placeholder, secret, hosts, header, body }) => ({
      id,
      placeholder,
      secret,
      hosts,
      header,
      body,
    })),
    repositories: repositories.map(({ id, url, drover }) => ({
      id,
      url,
      token: tokens[id],
      branches: drover.branches,
    })),
  };
  const rules = egressRulesOf(policy, session.tenant, sandbox, loan);
  const placeholders = Object.fromEntries(secrets.map(({ name, placeholder }) => [name, placeholder]));
  const stance = stanceOf(state.tree.settings);
  return {
    lending: {
      egress: rules && {
        ...rules,
        blocked_hosts: blocks.hostsOf(session.tenant),
        variables: { ...rules.variables, ...placeholders },
      },
      stance,
      marks: withMarks(state.exposure.marks, volumeMarks(sandbox.options, stance.trusted)),
    },
    unreachable: rules && isMain ? secrets.flatMap((secret) => unreachableOf(secret, rules, loan)) : [],
  };
}

/** A thread's calls that can write run one at a time, so an approval whose call is still open is that of the one being sent. */
function answersIn({ grants, calls }: Turn): Loan["answers"] {
  return grants
    .filter((grant) => grant.type === "write")
    .filter(({ allowed, call_id }) => !allowed || calls.some(({ call }) => call.id === call_id))
    .map(({ write, allowed }) => ({ write, allowed }));
}

function unreachableOf(secret: SecretVariable, { allowed_hosts }: EgressRules, loan: Loan): Warning[] {
  const { credential_id, vault_id, name, hosts } = secret;
  if (!allowed_hosts || !hosts) return [];
  const listed = [...allowed_hosts, ...loan.mcp_hosts, ...loan.granted_hosts];
  const left = hosts.filter((host) => !listed.some((pattern) => matchesHost(pattern, host.toLowerCase())));
  if (left.length === 0) return [];
  const message = `The credential ${name} is for ${left.join(", ")}, which this environment does not allow.`;
  return [
    {
      type: "credential_host_unreachable_error",
      cause: "credential_host_unreachable",
      message,
      credential_id,
      vault_id,
    },
  ];
}
