import { expect } from "vitest";
import { formOf, type Holder, skillForm } from "../identity/support.ts";
import { file, tarOf } from "../support/archives.ts";
import { until } from "../support/processes.ts";
import { nothing, usedBy } from "./support.ts";

/** Stores one of each kind, and deletes it again. The triggers that count are written for each database. */
export async function expectExactAccounts(admin: Holder): Promise<void> {
  const end_user = 'zoë "z"\\';
  const stored = async (whose?: string) => (await usedBy(admin, whose)).storage_bytes;
  const upload = await admin.post("/v1/files", formOf("file", '"size_bytes":9', "x".repeat(1000)));
  expect(await stored()).toBe(1000);
  const store = await admin.post("/v1/memory_stores", { name: "notes", drover: { end_user } });
  const memories = `/v1/memory_stores/${store.id}/memories`;
  const memory = await admin.post(memories, { path: "/a.md", content: "y".repeat(100) });
  await admin.post(`${memories}/${memory.id}`, { content: "z".repeat(20) });
  expect([await stored(), await stored(end_user)]).toEqual([1120, 120]);
  await admin.post(`/v1/memory_stores/${store.id}/memory_versions/${memory.memory_version_id}/redact`);
  expect([await stored(), await stored(end_user)]).toEqual([1020, 20]);

  const skill = await admin.post("/v1/skills", skillForm("s".repeat(5000)));
  await admin.post(`/v1/skills/${skill.id}/versions`, skillForm("t".repeat(5000)));
  expect(await stored()).toBeGreaterThan(11_020);
  const image = await admin.post("/drover/v1/images?name=own", tarOf(file("bin/bash", "#".repeat(50_000), 0o755)));
  expect(await stored()).toBeGreaterThan(61_020);

  const resources = [{ type: "file", file_id: upload.id }];
  const session = await admin.session({ resources, drover: { end_user, sandboxes: [{ name: "second" }] } });
  const { storage_bytes, ...counts } = await usedBy(admin, end_user);
  expect(counts).toEqual({ sessions: 1, sandboxes: 2, spend_cents: 0 });
  expect(storage_bytes).toBeGreaterThan(1500);
  expect((await admin.get("/drover/v1/quotas/end_users")).data).toMatchObject([{ end_user }]);

  for (const path of [
    `/v1/sessions/${session.id}`,
    `/v1/files/${upload.id}`,
    `/v1/memory_stores/${store.id}`,
    `/v1/skills/${skill.id}`,
    `/drover/v1/images/${image.id}`,
  ])
    await admin.ok("DELETE", path);
  await until(async () => (await stored()) === 0);
  expect([await usedBy(admin), await usedBy(admin, end_user)]).toEqual([nothing, nothing]);
}
