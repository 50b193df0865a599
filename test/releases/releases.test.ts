import { execFileSync } from "node:child_process";
import { globSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Webhook } from "standardwebhooks";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { guestUser } from "../../src/hand/cell.ts";
import { droverVersion } from "../../src/host/version.ts";
import { Holder, starting } from "../identity/support.ts";
import type { Clock } from "../support/clock.ts";
import { until } from "../support/processes.ts";
import { ofType, Rig, resultsOf, TestSession } from "../support/rig.ts";
import { bash } from "../support/scripted/server.ts";
import { site } from "../support/site.ts";
import { call } from "../threads/support.ts";
import { confirm, said } from "../workflows/support.ts";
import { ordering, type Recorded, read, releasesFolder, startAt } from "./support.ts";

const archives = readdirSync(releasesFolder);

test("this version has left a data folder for later ones", () => {
  expect(archives, "run `npm run fixture`").toContain(`${droverVersion()}.tar.gz`);
});

describe.each(archives)("the data folder in %s", (archive) => {
  const rig = new Rig();
  const admin = new Holder(rig);
  let recorded: Recorded;
  let clock: Clock;
  const sessionNamed = async (name: string) =>
    new TestSession(rig, await admin.get(`/v1/sessions/${recorded.names[name]}`), []);

  beforeAll(async () => {
    const { home, data } = rig.server;
    execFileSync("tar", ["-xpzf", join(releasesFolder, archive), "--no-same-owner"], { cwd: home });
    const guests = globSync(join(data, "hand/sandboxes/.cells/*/volume/*"));
    if (guestUser) execFileSync("chown", ["-hR", `${guestUser.uid}:${guestUser.gid}`, ...guests]);
    recorded = JSON.parse(readFileSync(join(home, "recorded.json"), "utf8"));
    // Its clock goes on from when the folder was written. The address of its webhook stays closed.
    clock = await startAt(rig, recorded.at, ["127.0.0.2"]);
  });
  afterAll(() => rig[Symbol.asyncDispose]());

  test("gives each reply that it gave, perhaps with new fields, and its chains are whole", async () => {
    for (const [tenant, replies] of Object.entries(recorded.replies)) {
      const holder = new Holder(rig, {}, tenant);
      for (const [path, reply] of Object.entries(replies))
        expect.soft(await read(holder, path), `${tenant} ${path}`).toMatchObject(reply);
      expect(await holder.get("/drover/v1/verify")).toMatchObject({ ok: true });
    }
  });

  test.each(["kept", "released", "fork"])("goes on with the files and the shell of the session %s", async (name) => {
    const command =
      "cat link /mnt/session/outputs/report.txt; echo $KEPT; stat -c %a src/*; wc -c < large; ls -d empty";
    const events = await (await sessionNamed(name)).turn(ordering(bash(command)));
    expect(resultsOf(events)).toEqual([expect.stringContaining("kept\nreport\nvariable\n600\n1200000\nempty\n")]);
  });

  test("has its uploads, skills and memories, and can use its secrets", async () => {
    const { store, secret, hook, hookSecret } = recorded.names;
    using outside = await site((response) => response.end(), "127.0.0.2");
    const show = "cat /mnt/session/uploads/* /mnt/memory/notes/herd.md; tail -1 /mnt/session/skills/folding/SKILL.md";
    const send = `curl -sS -H "authorization: $TOKEN" ${outside.url}`;
    const [shown] = resultsOf(await (await sessionNamed("kept")).turn(ordering(bash(show), bash(send))));
    expect(shown).toBe("uploaded\nForty sheep.\nOne goat.\nFold twice.\n");
    expect(outside.visits).toMatchObject([{ headers: { authorization: secret } }]);
    expect((await admin.get(`/drover/v1/memory_stores/${store}/search?query=goat`)).data).toHaveLength(1);

    await admin.post(`/drover/v1/webhook_endpoints/${hook}`, { url: outside.url });
    await admin.post(`/drover/v1/webhook_endpoints/${hook}/ping`);
    const { body, headers } = await until(() => outside.visits[1]);
    const sentAt = new Date(1000 * Number(headers["webhook-timestamp"]));
    expect(headers["webhook-signature"]).toBe(new Webhook(hookSecret).sign(headers["webhook-id"], sentAt, body));
  });

  test("knows its keys, and a request that it has already carried out", async () => {
    const { tenantKey, revokedKey, again } = recorded.names;
    expect(await new Holder(rig, { secret: tenantKey }).tries("GET", "/v1/agents")).toBe("200");
    expect(await new Holder(rig, { secret: revokedKey }).tries("GET", "/v1/agents")).toMatch(/^401 /);
    expect((await admin.ok("POST", "/v1/sessions", starting(), { "idempotency-key": "once" })).id).toBe(again);
  });

  test("takes the approval that it waited for, and messages for a thread and for a long session", async () => {
    const events = await (await sessionNamed("waiting")).exchange([confirm({ id: recorded.names.approval })]);
    expect(resultsOf(events)).toEqual(["approved\n"]);
    await (await sessionNamed("long")).expectUsable();
    const threaded = await sessionNamed("threaded");

    const mail = ordering(call("send_to_agent", { to: "worker", message: "Again." }), call("wait_for_agents"));
    expect(ofType(await threaded.turn(mail), "agent.thread_message_received")).toHaveLength(1);
  });

  test("wakes its workflow and fires its deployment when they are due, and its chains are still whole", async () => {
    await clock.set(recorded.due);
    await rig.server.restart();
    expect(said(await (await sessionNamed("sleeping")).settled())).toEqual(["before\nafter"]);
    const runs = `/v1/deployment_runs?deployment_id=${recorded.names.deployment}`;
    expect(await until(async () => (await admin.get(runs)).data[0])).toMatchObject({ error: null });
    expect(await admin.get("/drover/v1/verify")).toMatchObject({ ok: true });
  });
});
