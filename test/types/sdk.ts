// Nothing here runs. The type checker fails if a reply of ours stops fitting the types of either SDK generation.
import type Current from "@anthropic-ai/sdk";
import type Older from "anthropic-sdk-0";
import type { Agent } from "../../src/protocol/agent.ts";
import type { Deployment, DeploymentRun } from "../../src/protocol/deployment.ts";
import type { Dream } from "../../src/protocol/dream.ts";
import type { Environment } from "../../src/protocol/environment.ts";
import type { Preview, SentEvent, SessionEvent } from "../../src/protocol/events.ts";
import type { FileMetadata } from "../../src/protocol/files.ts";
import type { Session } from "../../src/protocol/session.ts";
import type { Skill, SkillVersion } from "../../src/protocol/skills.ts";
import type { SessionThread } from "../../src/protocol/threads.ts";
import type { Work, WorkHeartbeat, WorkStats } from "../../src/protocol/work.ts";

type Fits<Ours extends Theirs, Theirs> = Ours;

/** Without the values that the older generation lacks. It passes them on, as it does any that it does not know. */
type Known<Ours> = Ours extends {
  type: "refusal" | "auto" | "multiagent_20261001" | `repository_${string}` | `workflow_run.${string}`;
}
  ? never
  : Ours extends object
    ? { [Key in keyof Ours]: Known<Ours[Key]> }
    : Ours;

export type Checked = [
  Fits<FileMetadata, Current.Beta.BetaFileMetadata>,
  Fits<FileMetadata, Older.Beta.BetaFileMetadata>,
  Fits<Skill, Current.Beta.BetaSkill>,
  Fits<SkillVersion, Current.Beta.Skills.BetaSkillVersion>,
  Fits<Dream, Current.Beta.BetaDream>,
  Fits<Deployment, Current.Beta.BetaManagedAgentsDeployment>,
  Fits<DeploymentRun, Current.Beta.BetaManagedAgentsDeploymentRun>,
  Fits<Work, Current.Beta.Environments.BetaSelfHostedWork>,
  Fits<WorkHeartbeat, Current.Beta.Environments.BetaSelfHostedWorkHeartbeatResponse>,
  Fits<WorkStats, Current.Beta.Environments.BetaSelfHostedWorkQueueStats>,
  Fits<Agent, Current.Beta.BetaManagedAgentsAgent>,
  Fits<Known<Agent>, Older.Beta.BetaManagedAgentsAgent>,
  Fits<SessionThread, Current.Beta.Sessions.BetaManagedAgentsSessionThread>,
  Fits<Environment, Current.Beta.BetaEnvironment>,
  Fits<Environment, Older.Beta.BetaEnvironment>,
  Fits<Session, Current.Beta.BetaManagedAgentsSession>,
  Fits<Known<Session>, Older.Beta.BetaManagedAgentsSession>,
  Fits<{ data: SentEvent[] }, Current.Beta.Sessions.BetaManagedAgentsSendSessionEvents>,
  Fits<{ data: SentEvent[] }, Older.Beta.Sessions.BetaManagedAgentsSendSessionEvents>,
  Fits<SessionEvent | SentEvent, Current.Beta.Sessions.BetaManagedAgentsSessionEvent>,
  Fits<Known<SessionEvent> | SentEvent, Older.Beta.Sessions.BetaManagedAgentsSessionEvent>,
  Fits<SessionEvent | Preview, Current.Beta.Sessions.BetaManagedAgentsStreamSessionEvents>,
  Fits<Known<SessionEvent> | Preview, Older.Beta.Sessions.BetaManagedAgentsStreamSessionEvents>,
];
