import type { SessionAgent } from "./agent.ts";
import type { Priority } from "./cluster.ts";
import type { AttachedSandbox } from "./environment.ts";
import type { Metadata } from "./fields.ts";
import type { MountedFile } from "./files.ts";
import type { DefinedTool } from "./functions.ts";
import type { RepositoryResource } from "./repository.ts";
import type { Allowances, Budget, MountedStore, Origin, Owner } from "./session.ts";
import type { MountedSkill } from "./skills.ts";
import type { ToolDefinition } from "./tools.ts";
import type { Mark } from "./trust.ts";

/** What a session is set up with. Only changes from outside alter it, and `tools.defined`. */
export interface Settings {
  readonly agent: SessionAgent;
  readonly owner: Owner;
  readonly environment_id: string;
  /** The environment is self-hosted: a worker runs the six tools, and the session has no sandbox. */
  readonly self_hosted?: true;
  /** The first is `main`. */
  readonly sandboxes: AttachedSandbox[];
  readonly title: string | null;
  readonly metadata: Metadata;
  readonly budget: Budget | null;
  readonly limits: Allowances;
  readonly stores: MountedStore[];
  readonly files: MountedFile[];
  readonly skills: MountedSkill[];
  readonly repositories: RepositoryResource[];
  readonly vault_ids: string[];
  /** One of the agent's `purposes`. */
  readonly purpose?: string;
  /** The server had a search engine when the session began. */
  readonly can_search?: true;
  readonly expires_at?: number;
  /** The `hand_tools` of the agent and its members, as the hand described them when the session began. */
  readonly hand_tools?: ToolDefinition[];
  /** Their `function_tools`, as the program that last ran the session defined them. */
  readonly function_tools?: DefinedTool[];
  /** How many delegations lie behind the message that began it. */
  readonly hops?: number;
  /** Among its tenant's turns that wait for a slot. Without it, normal. */
  readonly priority?: Priority;
  readonly forked_from?: Origin;
  /** The session of another installation's that it was, and how many entries that had. */
  readonly imported_from?: { readonly session_id: string; readonly entries: number };
  /** The deployment whose run made it. */
  readonly deployment_id?: string;
  /** A caller's invocation made it. */
  readonly is_invoked?: true;
  /** The instance that was invoked. */
  readonly instance_id?: string;
  /** It has no model, and its messages are calls. See session/direct.ts. */
  readonly is_direct?: true;
  /** For a dream's session: the dream, and the sessions whose transcripts it reads. */
  readonly dream?: { readonly id: string; readonly session_ids: string[]; readonly marks: readonly Mark[] };
}
