import { EventEmitter } from "node:events";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { startReaper } from "../../src/jobs/reaper.ts";
import { recordSandbox, removeUser } from "../../src/store/sandboxes/sandboxes.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { scratchFolder } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";

test.each([true, false])("a sandbox that cannot be stored is a fault unless it has been removed: %s", async (goes) => {
  const database = openSqlite(join(scratchFolder(), "drover.sqlite"));
  const store = await Store.open(database, folderBlobs(scratchFolder()));
  const session = await newSession(store);
  await store.transaction((tx) => recordSandbox(tx, session, { id: "sbx_1", options: {} }, {}, 1));
  const status = { tenant: session.tenant, id: "sbx_1", placement: 0, is_unstored: true, unused_ms: 1 };
  const hand = { state: "connected", client: { request: async () => ({ sandboxes: [status] }) } };
  const asked = Promise.withResolvers();
  const sandboxes = {
    store,
    hands: { all: async () => [hand], events: new EventEmitter() },
    policy: { pauseAfterSeconds: 60, releaseAfterSeconds: 60 },
    async checkpoint() {
      if (goes) await store.transaction((tx) => removeUser(tx, session));
      asked.resolve();
      throw new Error("no");
    },
  };
  const reported = [];
  const reaper = startReaper(sandboxes, (error) => reported.push(error.message));
  await asked.promise;
  await reaper[Symbol.asyncDispose]();
  await database.close();
  expect(reported).toEqual(goes ? [] : ["no"]);
});
