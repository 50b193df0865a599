import { join } from "node:path";
import { expect, test } from "vitest";
import { folderBlobs } from "../../src/blobs/folder.ts";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Store } from "../../src/store/store.ts";
import { warningOnce } from "../../src/tools/sandbox/warnings.ts";
import { scratchFolder } from "../support/processes.ts";
import { newSession } from "../support/sessions.ts";

test("a warning is given once, also if the store was away at the first try", async () => {
  const store = await Store.open(openSqlite(join(scratchFolder(), "db")), folderBlobs(scratchFolder()));
  const session = await newSession(store);
  const reader = {};
  const unheard = warningOnce(reader);
  const asides = [{ type: "session.warned", warning: { credential_id: "vcrd_a" } }];
  await expect(unheard(session, asides)).rejects.toThrow();
  Object.assign(reader, { db: store.db, blobs: store.blobs });
  expect([await unheard(session, asides), await unheard(session, asides)]).toEqual([asides, []]);
  await store.close();
});
