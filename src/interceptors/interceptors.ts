import type { Link } from "../policy/chain.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { Point, Ruling, Subjects, TenantPolicy } from "../protocol/interception.ts";
import type { Prompt } from "../protocol/prompt.ts";
import type { Settings } from "../protocol/settings.ts";
import type { Mark } from "../protocol/trust.ts";
import type { Policies } from "../store/identity/policies.ts";
import type { ScreenedSkill, SkillFiles } from "./skills.ts";

/** Where an interception takes place. */
export interface Scene {
  readonly session: SessionRef;
  readonly settings: Pick<Settings, "agent" | "owner" | "purpose">;
  readonly marks: readonly Mark[];
  /** After a tool: those of this result alone, where they are known. */
  readonly resultMarks?: readonly Mark[];
  /** After the model: the prompt as it was before any rewriting. */
  readonly prompt?: Prompt;
  readonly signal?: AbortSignal;
}

/** Nothing is a pass. */
export type Handler<Subject> = (
  subject: Subject,
  scene: Scene,
) => Ruling<Subject> | undefined | Promise<Ruling<Subject> | undefined>;

/** A handler for each point that it stands at, whether it is built in, a module or a hook. */
export type Interceptor = { readonly [P in Point]?: Handler<Subjects[P]> };

/** An interceptor as the operator has set it up. */
export interface Installed {
  readonly name: string;
  readonly interceptor: Interceptor;
  readonly points: readonly Point[];
  /** For an agent that does not say. */
  readonly default: boolean;
  readonly mandatory: boolean;
  readonly timeout_ms: number;
  readonly on_failure: "block" | "ask" | "pass";
}

export interface Interceptors {
  /** The links that apply at a point, in order. */
  at<P extends Point>(point: P, scene: Scene): Promise<readonly Link<Subjects[P]>[]>;
  /** What is wrong with an agent's choices, if anything. */
  objection(choices: Readonly<Record<string, boolean>>): string | undefined;
  /** Scans a skill that is about to load, and applies the tenant's policy to what it finds. */
  screenSkill(scene: { readonly session: Pick<SessionRef, "tenant"> }, skill: SkillFiles): Promise<ScreenedSkill>;
  readonly policies: Policies;
  /** What a tenant may know of the operator's choices. */
  readonly offer: Pick<TenantPolicy, "skill_findings"> & {
    readonly interceptors: readonly Pick<Installed, "name" | "points" | "default" | "mandatory">[];
  };
}

export function rewriting<Subject>(before: Subject, after: Subject): Ruling<Subject> | undefined {
  return after === before ? undefined : { action: "rewrite", subject: after };
}
