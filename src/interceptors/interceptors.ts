import type { Link } from "../policy/chain.ts";
import type { Settings } from "../protocol/entries.ts";
import type { SessionRef } from "../protocol/ids.ts";
import type { Point, Subjects } from "../protocol/interception.ts";
import type { Prompt } from "../protocol/prompt.ts";
import type { Mark } from "../protocol/trust.ts";
import { type ScreenedSkill, type SkillFiles, screenSkill } from "./skills.ts";

/** Where an interception takes place. */
export interface Scene {
  readonly session: SessionRef;
  readonly settings: Pick<Settings, "agent" | "owner" | "purpose">;
  readonly marks: readonly Mark[];
  /** After the model: the prompt as it was before any rewriting. */
  readonly prompt?: Prompt;
  readonly signal?: AbortSignal;
}

export interface Interceptors {
  /** The links that apply at a point, in order. */
  at<P extends Point>(point: P, scene: Scene): Promise<readonly Link<Subjects[P]>[]>;
  /** What is wrong with an agent's choices, if anything. */
  objection(choices: Readonly<Record<string, boolean>>): string | undefined;
  /** Scans a skill that is about to load, and applies the tenant's policy to what it finds. */
  screenSkill(scene: { readonly session: Pick<SessionRef, "tenant"> }, skill: SkillFiles): Promise<ScreenedSkill>;
}

export const noInterceptors: Interceptors = {
  at: async () => [],
  objection: (choices) => Object.keys(choices).map((name) => `there is no interceptor named ${name}`)[0],
  screenSkill: (_scene, skill) => screenSkill(skill, "warn"),
};
