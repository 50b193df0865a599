import { folderBlobs } from "../../src/blobs/folder.ts";
import { createGuarded } from "../../src/net/guarded.ts";
import { newId } from "../../src/protocol/ids.ts";
import { Store } from "../../src/store/store.ts";
import { newAuth } from "../../src/vault/auth.ts";
import { openVaults } from "../../src/vault/vaults.ts";
import { scratchFolder } from "../support/processes.ts";

export const newMasterKey = () => Buffer.from(crypto.getRandomValues(new Uint8Array(32))).toString("base64");

/** The vault service as one server has it, with connections of its own and a clock that a test can put forward. */
export async function startNode(database, env = {}, dataFolder = scratchFolder()) {
  await using started = new AsyncDisposableStack();
  const store = started.adopt(await Store.open(database, folderBlobs(scratchFolder())), (each) => each.close());
  const guarded = createGuarded({
    allowPrivate: [{ host: "127.0.0.1" }],
    upstream: { http: "", https: "", except: "" },
    network: { resolve: () => Promise.reject(new Error("no name resolves here")), own: () => [] },
    blocks: { against: () => undefined, watch: () => ({ [Symbol.dispose]() {} }) },
  });
  started.defer(() => guarded.close());
  const clock = { aheadMs: 0 };
  const now = () => Date.now() + clock.aheadMs;
  const vaults = started.use(await openVaults({ store, guarded, dataFolder, env, say() {}, now }));
  const running = started.move();

  /** A vault with these credentials, and a session that has it. A token's expiry may have passed. */
  async function holderOf(...auths) {
    const vault_id = newId("vlt");
    const at = new Date().toISOString();
    const ids = auths.map(() => newId("vcrd"));
    for (const [index, params] of auths.entries()) {
      const { auth, secrets } = newAuth(params, 0);
      const credential = { id: ids[index], vault_id, auth, created_at: at, updated_at: at, archived_at: null };
      await store.transaction((tx) => vaults.safe.save(tx, "default", credential, secrets));
    }
    const settings = { vault_ids: [vault_id], repositories: [], agent: { id: "agent_test" } };
    const refs = ids.map((id) => ({ tenant: "default", vault_id, id }));
    return { session: { tenant: "default", id: newId("sesn") }, settings, refs };
  }

  return { store, guarded, vaults, clock, holderOf, [Symbol.asyncDispose]: () => running.disposeAsync() };
}
