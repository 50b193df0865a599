import type { Models } from "../models/models.ts";
import type { Outbound } from "../net/fetch.ts";
import { OperatorError } from "../protocol/errors.ts";
import { type Point, points } from "../protocol/interception.ts";
import { limits } from "../protocol/limits.ts";
import type { Report } from "../protocol/output.ts";
import { loadPolicies } from "../store/identity/policies.ts";
import type { Store } from "../store/store.ts";
import { install } from "./added.ts";
import type { InterceptorsConfig } from "./config.ts";
import { detector } from "./detector.ts";
import type { Installed, Interceptors, Scene } from "./interceptors.ts";
import { lineUps } from "./line-up.ts";
import { linkOf } from "./link.ts";
import { maskers, personalData } from "./personal-data.ts";
import { secrets } from "./secrets.ts";
import { skillScreen } from "./skills.ts";

export interface InterceptorParts {
  readonly store: Store;
  readonly models: Models;
  readonly outbound: Outbound;
  readonly config: InterceptorsConfig;
  /** What paths in the configuration are relative to. */
  readonly configFolder: string;
  readonly env: NodeJS.ProcessEnv;
  /** A lasting key of this installation's, for one use. */
  readonly deriveKey: (use: string) => Buffer;
  readonly report: Report;
}

export async function startInterceptors(parts: InterceptorParts): Promise<Interceptors> {
  const { config, report } = parts;
  const policies = await loadPolicies(parts.store);
  const isMasked = (scene: Scene) => lineUp(scene).before_model.some(({ name }) => name === "personal_data");
  const installed: Installed[] = await installAll(parts, isMasked);
  const lineUp = lineUps(installed, policies);
  const names = installed.map(({ name }) => name);
  const screen = skillScreen();

  return {
    at: async (point, scene) => lineUp(scene)[point].map((each) => linkOf(each, point, scene, report)),

    objection(choices) {
      const unknown = Object.keys(choices).find((name) => !names.includes(name));
      if (unknown === undefined) return undefined;
      return `there is no interceptor named ${JSON.stringify(unknown)}. This server has: ${names.join(", ")}`;
    },

    screenSkill: ({ session: { tenant } }, skill) =>
      screen(tenant, skill, config.skill_findings === "block" ? "block" : policies.of(tenant).skill_findings),

    policies,
    offer: {
      skill_findings: config.skill_findings,
      interceptors: installed.map((each) => ({
        name: each.name,
        points: points.filter((point) => each.points.includes(point)),
        default: each.default,
        mandatory: each.mandatory,
      })),
    },
  };
}

/**
 * In the order that they run. Secrets go first, so that no hook or detector sees one. The detector and the mask come
 * after what the operator has added, so that they cover what it writes.
 */
async function installAll(parts: InterceptorParts, isMasked: (scene: Scene) => boolean): Promise<Installed[]> {
  const { config, models } = parts;
  const strict = { timeout_ms: limits.interceptorMs, on_failure: "block" } as const;
  const guard: Point[] = ["before_tool"];
  const installed: Installed[] = [
    {
      name: "secrets",
      interceptor: secrets,
      ...strict,
      ...config.secrets,
      points: [...config.secrets.points, ...guard],
    },
  ];
  for (const added of config.added) installed.push(await install(added, parts));

  const maskerOf = maskers(config.personal_data.kinds, parts.deriveKey);
  if (config.detector) {
    const objection = models.objection({ id: config.detector.model });
    if (objection) throw new OperatorError(`interceptors.detector.model: ${objection}`);
    const maskOf = async (scene: Scene) => (isMasked(scene) ? (await maskerOf(scene)).mask : (text: string) => text);
    const interceptor = detector(config.detector, { models, maskOf });
    installed.push({ name: "detector", interceptor, ...config.detector, on_failure: config.detector.action });
  }
  const interceptor = personalData(maskerOf);
  const around: Point[] = ["before_model", "after_model"];
  return [...installed, { name: "personal_data", interceptor, points: around, ...strict, ...config.personal_data }];
}
