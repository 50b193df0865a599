import { z } from "zod";
import { agentCreate, toolsParams } from "../../protocol/agent.ts";
import { idPattern } from "../../protocol/ids.ts";
import { isJsonObject, type JsonObject } from "../../protocol/json.ts";
import { clip } from "../../protocol/text.ts";

/** From what a source shows to what would create the same here. Pure. */

export const id = z.string().regex(idPattern, "is not an id");

export const resource = z.looseObject({
  id,
  created_at: z.string(),
  updated_at: z.string(),
  archived_at: z.string().nullable().default(null),
});

/** The source's own to set. */
const readOnly = new Set(["type", "version", ...Object.keys(resource.shape)]);

const isEmpty = (value: unknown) => value == null || (typeof value === "object" && Object.keys(value).length === 0);

/** A field that Drover does not know at all is named, and left out. One inside a known field has the whole refused. */
export function knownPart(shown: JsonObject, fields: object): { params: JsonObject; left_out: string[] } {
  const given = Object.entries(shown).filter(([key]) => !readOnly.has(key));
  const unknown = given.filter(([key, value]) => !Object.hasOwn(fields, key) && !isEmpty(value));
  return {
    params: Object.fromEntries(given.filter(([key, value]) => Object.hasOwn(fields, key) && value !== null)),
    left_out: unknown.map(([key]) => `the field ${clip(key, 80)}, which Drover lacks`),
  };
}

const toolTypes = toolsParams.element.options.map(({ shape }): unknown => shape.type.value);

const objectsIn = (list: unknown) => (Array.isArray(list) ? list.filter(isJsonObject) : []);
const named = (value: unknown) => clip(JSON.stringify(value ?? null), 80);

/**
 * An agent comes without the tools and built-in skills that Drover lacks, which can only make it do less.
 * `versionIdOf` gives the id of a skill's version that the source calls by another name.
 */
export function definitionOf(
  shown: JsonObject,
  { model, versionIdOf }: { model?: string; versionIdOf: (skill: unknown, version: unknown) => unknown },
): { definition: JsonObject; left_out: string[] } {
  const { params, left_out } = knownPart(shown, agentCreate.shape);
  const [tools, skills] = [objectsIn(params.tools), objectsIn(params.skills)];
  const { publish, ...drover } = isJsonObject(params.drover) ? params.drover : {};
  const isBuiltIn = ({ type }: JsonObject) => type === "anthropic";
  const isKnown = ({ type }: JsonObject) => toolTypes.includes(type);
  return {
    definition: {
      ...params,
      ...(model && { model }),
      tools: tools.filter(isKnown),
      skills: skills
        .filter((skill) => !isBuiltIn(skill))
        .map((skill) => ({ ...skill, version: versionIdOf(skill.skill_id, skill.version) })),
      drover,
    },
    left_out: [
      ...left_out,
      ...tools.filter((tool) => !isKnown(tool)).map(({ type }) => `the tool ${named(type)}, which Drover lacks`),
      ...skills.filter(isBuiltIn).map(({ skill_id }) => `the built-in skill ${named(skill_id)}, which Drover lacks`),
      ...(publish ? ["drover.publish: publishing it here is your decision"] : []),
    ],
  };
}

/** The ids of the agents and of the skills that a definition names. */
export function needsOf({ multiagent, skills }: JsonObject): { agents: unknown[]; skills: unknown[] } {
  const { agents, subagents, workflows } = isJsonObject(multiagent) ? multiagent : {};
  const rosters = objectsIn([subagents, workflows]).map(({ predefined_agents }) => predefined_agents);
  return {
    agents: [agents, ...rosters].flatMap(objectsIn).map((member) => member.id),
    skills: objectsIn(skills).map(({ skill_id }) => skill_id),
  };
}
