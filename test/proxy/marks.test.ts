import { toFile } from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { removeTree } from "../../src/hand/cell.ts";
import { file, tarOf } from "../support/archives.ts";
import { orders, perform } from "../support/drivers.ts";
import { until } from "../support/processes.ts";
import { ofType, sharedRig, userMessage } from "../support/rig.ts";
import { sessionWith, setup, siteAt, touch } from "./world.ts";

const site = await siteAt("127.0.0.2");
const fromSite = [`host:${site.host}`];
const rig = sharedRig(setup);

/** Those of the result of one more call. */
async function marksAfter(session, command = ":", more = {}) {
  await perform(session, { name: "bash", input: { command, ...more } });
  return (await session.facts("tool.finished")).at(-1).marks ?? [];
}

/** As a session finds them that has read nothing itself. */
async function marksOfSandbox({ sandboxId }) {
  const sharer = await sessionWith(rig);
  await sharer.drover("POST", "sandboxes", { name: "theirs", sandbox_id: sandboxId });
  return marksAfter(sharer, ":", { sandbox: "theirs" });
}

test("a reply marks a sandbox, in a tunnel too, unless its host is trusted or it never comes", async () => {
  const trusting = await sessionWith(rig, { agent: { drover: { trusted_sources: ["host:127.0.0.*"] } } });
  expect(await marksAfter(trusting, `curl ${site.http} ${site.https}`)).toEqual([]);
  expect(await marksAfter(await sessionWith(rig), `curl http://127.0.0.4; curl ${site.https}`)).toEqual(fromSite);
});

test("so do an upload, an imported workspace and the calling thread", async () => {
  const { id: file_id } = await rig.client.beta.files.upload({ file: await toFile(Buffer.from("text"), "a.txt") });
  const session = await sessionWith(rig, { session: { resources: [{ type: "file", file_id }] } });
  const [{ mount_path }] = (await session.retrieve()).resources;
  await session.drover("PUT", "workspace", tarOf(file("b.txt")));
  const attachment = { type: "document", source: { type: "text", media_type: "text/plain", data: "text" } };
  await session.exchange([{ ...userMessage(""), content: [attachment] }]);
  await perform(session, ":");
  expect(await marksOfSandbox(session)).toEqual(["file:workspace", `file:${mount_path}`, "file:attachment"]);
});

test("a memory takes the marks of the sandbox that wrote it to the next that is shown it", async () => {
  const { id } = await rig.client.beta.memoryStores.create({ name: "notes" });
  const withStore = () => sessionWith(rig, { session: { resources: [{ type: "memory_store", memory_store_id: id }] } });
  const reader = await withStore();
  expect(await marksAfter(reader, "echo mine >/mnt/memory/notes/own")).toEqual([]);
  await perform(await withStore(), `curl -s ${site.http} >/mnt/memory/notes/page`);
  expect(await marksAfter(reader)).toEqual(fromSite);
});

test("marks that no result has shown outlast the hand, a rebuild, a fork and a rewind", async () => {
  const session = await sessionWith(rig);
  const later = `(until [ -e go ]; do sleep 0.02; done; curl -s ${site.http} >page) &`;
  const [point] = ofType(await session.turn(orders(later)), "agent.tool_result");
  touch(session, "go");
  await until(() => session.file("page"));
  await rig.server.killHand();
  expect(await marksOfSandbox(session)).toEqual(fromSite);
  await rig.server.killHand();
  await removeTree(`${session.folder}/volume/files`);
  expect(await marksOfSandbox(session)).toEqual(fromSite);

  const fork = await session.fork(point.id);
  await fork.rewind(point.id);
  expect(await marksAfter(fork)).toEqual(fromSite);
  await session.expectUsable();
});

test("a fork has the marks of files whose sandbox is gone", async () => {
  const session = await sessionWith(rig, { session: { drover: { sandboxes: [{ name: "side" }] } } });
  await session.drover("PUT", "workspace?sandbox=side", tarOf(file("b.txt")));
  const point = (await session.turn()).at(-1);
  await session.drover("DELETE", "sandboxes/side");
  expect(await marksAfter(await session.fork(point.id), "cat b.txt", { sandbox: "side" })).toEqual(["file:workspace"]);
});
