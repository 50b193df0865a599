import { z } from "zod";
import { digest } from "../../blobs/trees/foreign.ts";
import { artifactsPath } from "../../protocol/delegation.ts";
import type { Change } from "../../protocol/entries.ts";
import * as field from "../../protocol/fields.ts";
import { innerPath, uploadsPath } from "../../protocol/files.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { repositoryParams } from "../../protocol/repository.ts";
import { mainSandbox, sandboxName } from "../../protocol/sandbox.ts";
import { sessionCreate } from "../../protocol/session.ts";
import { type MountedSkill, skillsPath } from "../../protocol/skills.ts";
import { marks } from "../../protocol/trust.ts";
import { blobFolderOf } from "../../store/log.ts";
import type { Starter } from "../managed/start.ts";
import { bundleOf } from "../skills/bundle.ts";
import { requireAllowed } from "../skills/screen.ts";
import { anyId, blobsFolder, idOf, time } from "./contents.ts";
import type { Unpacked } from "./unpack.ts";

const { title, metadata, budget, drover } = sessionCreate.shape;
const extras = drover.unwrap().shape;
const { authorization_token: _token, ...repository } = repositoryParams.shape;
const pathBelow = (folder: string) =>
  z
    .string()
    .refine(
      (path) => path.startsWith(`${folder}/`) && innerPath.safeParse(path.slice(folder.length + 1)).success,
      `must lie below ${folder}`,
    );

/** The settings that travel, less the agent. What is not named here is dropped. */
export const carried = z.object({
  title,
  metadata,
  budget,
  limits: extras.limits,
  purpose: extras.purpose,
  owner: z.object({ end_user: field.endUser.nullable() }),
  expires_at: time.optional(),
  environment_id: idOf("env"),
  vault_ids: z.array(anyId),
  stores: z.array(
    z.object({
      memory_store_id: anyId,
      access: z.enum(["read_write", "read_only"]),
      instructions: z.string().max(4096).nullable(),
    }),
  ),
  repositories: z.array(z.object(repository)),
  sandboxes: z
    .array(z.object({ id: idOf("sbx"), name: sandboxName, environment_id: idOf("env"), shell: anyId.optional() }))
    .max(limits.sandboxesPerSessionMax)
    .refine(
      (all) =>
        (all[0]?.name ?? mainSandbox) === mainSandbox && new Set(all.map(({ name }) => name)).size === all.length,
      `must begin with ${mainSandbox}, and have each name once`,
    ),
  files: z
    .array(
      z.object({
        resource: z.object({
          type: z.literal("file"),
          id: idOf("sesrsc"),
          file_id: anyId,
          mount_path: pathBelow(uploadsPath),
          created_at: z.iso.datetime(),
          updated_at: z.iso.datetime(),
        }),
        digest,
        removed: z.literal(true).optional(),
      }),
    )
    .max(limits.filesPerSessionMax),
  skills: z
    .array(
      z.object({
        digest,
        agents: z.array(z.string()),
        folder: z
          .string()
          .regex(new RegExp(`^${skillsPath}-\\d+$`))
          .optional(),
      }),
    )
    .max(limits.skillsPerAgentMax * (2 * limits.rosterAgentsMax + 1)),
});

export type Carried = z.infer<typeof carried>;

/** Each is checked, packed and scanned as an upload is, and stored among the session's blobs. */
export async function checkedSkills(call: Starter, session: SessionRef, before: Carried, bundle: Unpacked) {
  const { store, interceptors, gate } = call;
  const skills: MountedSkill[] = [];
  const warnings: Change[] = [];
  for (const given of before.skills) {
    const content = await bundle.read(blobsFolder + given.digest);
    const { name, description, zip, files } = await bundleOf([{ name: "skill.zip", content }]);
    const stored = await store.blobs.put(blobFolderOf(session), zip);
    const screened = await interceptors.screenSkill({ session }, { name, digest: stored, read: async () => files });
    const { warning } = requireAllowed(gate.clean(screened), `The bundle's skill ${name}`);
    if (warning) warnings.push({ type: "session.warned", warning });
    skills.push({ ...given, name, description: gate.clean(description), digest: stored });
  }
  return { skills, warnings };
}

/** The files of remote agents that came with a call's result. */
export const carriedArtifacts = z.object({
  artifacts: z
    .array(z.object({ path: pathBelow(artifactsPath), digest }))
    .max(limits.artifactsPerCallMax)
    .optional(),
  marks: z.array(z.string()).optional(),
});

const amount = z.number().min(0);
const moment = amount.max(8.64e15);
const exposure = z.object({ marks, private: z.array(z.string()) });
const openCall = z.object({
  call: z.object({
    id: anyId,
    name: z.string(),
    input: z.looseObject({}),
    rule: z.string(),
    reason: z.string().optional(),
  }),
  expiresAt: moment.optional(),
  notBefore: moment.optional(),
});

/** What of a state goes into the rows that a tenant's lists and the scheduler read, where it could break them for all. */
export const carriedState = z.object({
  exposure,
  suspension: z.object({ rule: z.string(), reason: z.string() }).nullable(),
  spent: z.object({ tokens: z.record(z.string(), amount), microcents: amount.nullable(), active_ms: amount }),
  threads: z.record(z.string(), z.object({ exposure, resumeAt: moment, turn: z.object({ calls: z.array(openCall) }) })),
});
