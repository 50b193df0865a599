import { expect, test } from "vitest";
import { newId } from "../../src/protocol/ids.ts";
import { formOf, Holder } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { sharedRig } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";

const rig = sharedRig();
const upload = () => rig.client.beta.files.upload({ file: new File(["herd"], "a.txt") }, { maxRetries: 0 });
const manifest = new File(["---\nname: count\ndescription: Counts.\n---\nCount.\n"], "SKILL.md");
const skill = () => rig.client.beta.skills.create({ files: [manifest] }, { maxRetries: 0 });
const forAges = "with recursive n(x) as (select 1 union all select x + 1 from n limit 1e10) select count(*) from n";

test("what a kill leaves of an upload, a skill or a session's files is collected, and nothing else", async () => {
  const { stored } = rig.server;
  const resources = [{ type: "file", file_id: (await upload()).id }];
  const { agent, environment_id } = await rig.client.beta.sessions.retrieve(
    (await rig.session(steps(), { session: { resources } })).id,
  );
  const session = () =>
    rig.client.beta.sessions.create({ agent: agent.id, environment_id, resources }, { maxRetries: 0 });
  await skill();
  const folders = async () =>
    (await Promise.all(["files", "skills", "sessions"].map((kind) => stored.blobs(kind)))).flat();
  const kept = await folders();

  for (const [index, [table, make]] of Object.entries({ files: upload, skills: skill, sessions: session }).entries()) {
    // The blob is written, and the commit never comes.
    await stored.query(`create trigger stall before insert on ${table} begin select (${forAges}); end`);
    const cutOff = make().catch(() => "cut off");
    await until(async () => (await folders()).length > kept.length + index);
    await rig.server.stop("SIGKILL");
    expect(await cutOff).toBe("cut off");
    await stored.query("drop trigger stall");
    if (table === "sessions") await stored.query("update staged_folders set due_at = 0");
    await rig.server.start();
  }
  await until(async () => (await stored.query("select * from staged_folders")).length === 0);
  expect(await folders()).toEqual(kept);
});

test("what a kill leaves of an imported skill is collected, unless it has been imported since", async () => {
  const { stored } = rig.server;
  const [skill_id, lost, repeated] = ["skill", "skillver", "skillver"].map((prefix) => newId(prefix));
  const send = (version_id: string) => {
    const form = formOf("archive", "SKILL.md", "---\nname: count\ndescription: Counts.\n---\nCount.\n");
    for (const [name, value] of Object.entries({ skill_id, version_id, created_at: new Date().toISOString() }))
      form.append(name, value);
    return new Holder(rig).post("/drover/v1/imports/skill_versions", form);
  };

  await stored.query(`create trigger stall before insert on skills begin select (${forAges}); end`);
  for (const id of [lost, repeated]) {
    const cutOff = send(id).catch(() => "cut off");
    await until(async () => (await stored.blobs("skills", skill_id, id)).length > 0);
    await rig.server.stop("SIGKILL");
    expect(await cutOff).toBe("cut off");
    if (id === repeated) await stored.query("drop trigger stall");
    await rig.server.start();
  }
  await send(repeated);
  await stored.query("update staged_folders set due_at = 0");
  await rig.server.restart();
  await until(async () => (await stored.query("select * from staged_folders")).length === 0);
  expect(await stored.blobs("skills", skill_id)).toEqual([repeated]);
});
