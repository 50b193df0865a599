import { z } from "zod";
import * as field from "../../protocol/fields.ts";
import type { ImportedAgent } from "../../protocol/imports.ts";
import { isJsonObject } from "../../protocol/json.ts";
import { definitionOf, needsOf, resource } from "./convert.ts";
import { type Copied, type Copying, copied, type Outcome } from "./copying.ts";
import type { SkillVersion } from "./skills.ts";

const agent = resource.extend({ version: field.version });

interface Arrived {
  readonly agent: ImportedAgent;
  readonly skills: unknown[];
}

/** Copies agents, each after the members that it names. */
export class AgentCopier {
  readonly #copying: Copying & { readonly model?: string };
  readonly #skills: readonly SkillVersion[];
  readonly #tell: (copied: Copied) => void;
  readonly #waiting = new Map<unknown, unknown>();
  /** For a dry run: those that a real one would have brought. */
  readonly #assumed = new Map<unknown, Arrived>();

  constructor(copying: Copying & { model?: string }, skills: readonly SkillVersion[], tell: (copied: Copied) => void) {
    this.#copying = copying;
    this.#skills = skills;
    this.#tell = tell;
  }

  async copyAll(listed: readonly unknown[]): Promise<void> {
    for (const shown of listed) this.#waiting.set(isJsonObject(shown) ? shown.id : shown, shown);
    for (const id of this.#waiting.keys()) await this.#bring(id);
  }

  async #bring(id: unknown): Promise<void> {
    const shown = this.#waiting.get(id);
    if (this.#waiting.delete(id)) this.#tell(await copied("agent", shown, () => this.#copy(shown)));
  }

  async #copy(shown: unknown): Promise<Outcome> {
    const { source, client, dry_run, model } = this.#copying;
    const latest = source.read(agent, shown, "agent");
    const { id, created_at, archived_at } = latest;
    const listed = source.read(z.array(agent), await source.list(`/v1/agents/${id}/versions`), "list of versions");
    const versionIdOf = (skill: unknown, version: unknown) =>
      this.#skills.find(({ skill_id, alias }) => skill_id === skill && alias === version)?.version_id ?? version;
    const newest = listed.find(({ version }) => version === latest.version) ?? latest;
    const converted = [newest, ...listed.filter(({ version }) => version < latest.version)].map((each) => ({
      ...definitionOf(each, { model, versionIdOf }),
      version: each.version,
      updated_at: each.updated_at,
    }));
    const versions = converted.map(({ version, updated_at, definition }) => ({ version, updated_at, definition }));
    const needs = converted.map(({ definition }) => needsOf(definition));
    const memberIds = new Set(needs.flatMap(({ agents }) => agents));
    for (const member of memberIds) await this.#bring(member);

    const own = { agent: { id, created_at, archived_at, versions }, skills: needs.flatMap(({ skills }) => skills) };
    const assumed = dry_run ? this.#assumedFor(own, memberIds) : undefined;
    const { outcome, left_out } = await client.post("/drover/v1/imports/agents", {
      body: { ...own.agent, dry_run, assumed },
    });
    if (dry_run) this.#assumed.set(id, own);
    // What the latest lacks is said once, and not again for each version that lacks it too.
    const lacking = converted[0]?.left_out ?? [];
    const older = converted.flatMap((each) =>
      each.left_out.filter((part) => !lacking.includes(part)).map((part) => `version ${each.version}: ${part}`),
    );
    return { outcome, left_out: [...lacking, ...older, ...left_out] };
  }

  #assumedFor(own: Arrived, memberIds: Set<unknown>) {
    // A member's other versions may have members of their own. The set grows as it is gone through.
    const wanted = new Set(memberIds);
    for (const id of wanted)
      for (const { definition } of this.#assumed.get(id)?.agent.versions ?? [])
        for (const member of isJsonObject(definition) ? needsOf(definition).agents : []) wanted.add(member);
    const members = [...this.#assumed].flatMap(([id, arrived]) => (wanted.has(id) ? arrived : []));
    const skillIds = new Set([own, ...members].flatMap(({ skills }) => skills));
    return {
      agents: members.map((member) => member.agent),
      skill_versions: this.#skills
        .filter(({ skill_id }) => skillIds.has(skill_id))
        .map(({ skill_id, version_id, name }) => ({ skill_id, version_id, name })),
    };
  }
}
