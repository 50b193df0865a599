import { copyFileSync, existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { openSqlite } from "../../src/store/sqlite/database.ts";
import { Keyring } from "../../src/vault/keyring.ts";
import { keySourceOf } from "../../src/vault/master-key.ts";
import { cleanEnv, droverBin, launch, scratchFolder } from "../support/processes.ts";
import { newMasterKey, startNode } from "./nodes.ts";
import { variable } from "./support.ts";

/** A data folder that holds one secret. */
async function withSecret(env = {}) {
  const folder = scratchFolder();
  const start = (given = env) => startNode(openSqlite(join(folder, "drover.sqlite")), given, folder);
  const auth = variable("KEY");
  await using first = await start();
  const holder = await first.holderOf(auth);
  const readWith = async ({ vaults }) => [await vaults.variablesOf(holder), vaults.deriveKey("use")];
  const atFirst = await readWith(first);
  expect(atFirst[0]).toMatchObject([{ secret: auth.secret_value }]);
  return {
    folder,
    file: join(folder, "master.key"),
    holder,
    start,
    async rotate(given = env) {
      await using node = await start(given);
      await node.vaults.keyring.rotate(Date.now());
    },
    /** The secret, its placeholder and derived keys are all as they were. */
    async expectIntact(given = env) {
      await using node = await start(given);
      expect(await readWith(node)).toEqual(atFirst);
    },
  };
}

test("a wrong or missing master key stops the start, and loses nothing", async () => {
  const data = await withSecret();
  expect(statSync(data.file).mode & 0o777).toBe(0o600);
  await expect(data.start({ DROVER_MASTER_KEY: newMasterKey() })).rejects.toThrow(/DROVER_MASTER_KEY holds another/);
  await expect(data.start({ DROVER_MASTER_KEY: "short" })).rejects.toThrow(/must hold 32 bytes in base64/);
  const elsewhere = join(scratchFolder(), "key");
  renameSync(data.file, elsewhere);
  await expect(data.start()).rejects.toThrow(/master\.key does not exist\. Nothing was changed/);
  await data.expectIntact({ DROVER_MASTER_KEY_FILE: elsewhere });
  await data.expectIntact({ DROVER_MASTER_KEY: readFileSync(elsewhere, "utf8") });
  expect(existsSync(data.file)).toBe(false);
});

test("a rotation of the key file loses nothing, wherever it stops", async () => {
  const data = await withSecret();
  const [old, next] = [readFileSync(data.file), `${data.file}.next`];
  // As a crash before the commit leaves it.
  writeFileSync(next, newMasterKey(), { mode: 0o600 });
  await data.expectIntact();
  await data.rotate();
  await data.expectIntact();
  await expect(data.start({ DROVER_MASTER_KEY: old.toString() })).rejects.toThrow(/holds another key/);

  // As a crash after the commit leaves it.
  const rotated = readFileSync(data.file);
  renameSync(data.file, next);
  writeFileSync(data.file, old, { mode: 0o600 });
  await data.expectIntact();
  expect([readFileSync(data.file), existsSync(next)]).toEqual([rotated, false]);
});

test("a key in a variable is rotated to DROVER_NEXT_MASTER_KEY", async () => {
  const [old, next] = [newMasterKey(), newMasterKey()];
  const both = { DROVER_MASTER_KEY: old, DROVER_NEXT_MASTER_KEY: next };
  const data = await withSecret({ DROVER_MASTER_KEY: old });
  await expect(data.rotate()).rejects.toThrow(/first restart every server with a new key/);
  await data.rotate(both);
  await data.expectIntact(both);
  await data.expectIntact({ DROVER_MASTER_KEY: next });
  await expect(data.start()).rejects.toThrow(/holds another key/);
  expect(existsSync(data.file)).toBe(false);
});

test("an old backup with its key opens no secret that was sealed after a rotation", async () => {
  const data = await withSecret();
  const backup = scratchFolder();
  for (const name of ["drover.sqlite", "master.key"]) copyFileSync(join(data.folder, name), join(backup, name));
  await data.rotate();
  await using live = await data.start();
  const holder = await live.holderOf(variable("LATER"));
  const row = await live.store.db.selectFrom("credentials").selectAll().where("id", "=", holder.refs[0].id).execute();
  await using old = await startNode(openSqlite(join(backup, "drover.sqlite")), {}, backup);
  await old.store.transaction((tx) => tx.db.insertInto("credentials").values(row).execute());
  await expect(old.vaults.variablesOf(holder)).rejects.toThrow(/is damaged/);
});

test("a sealed secret opens in no other row or tenant", async () => {
  const data = await withSecret();
  await using node = await data.start();
  const { vaults, store } = node;
  const stored = await vaults.safe.find(store, data.holder.refs[0]);
  for (const moved of [{ tenant: "other" }, { vault_id: "vlt_other" }, { id: "vcrd_other" }])
    await expect(vaults.safe.open(store, { ...stored, ...moved })).rejects.toThrow(/sealed for another row/);
});

test("a key that is lost can be given up, by its id alone, with all that it sealed", async () => {
  const data = await withSecret();
  rmSync(data.file);
  const [lost] = /mk_\w+/.exec(await data.start().catch(String));
  await expect(data.start({ DROVER_LOST_MASTER_KEY: "mk_other" })).rejects.toThrow(/does not exist/);
  const env = { DROVER_LOST_MASTER_KEY: lost };
  const auth = variable("ANEW");
  let holder;
  {
    await using node = await data.start(env);
    expect(await node.vaults.variablesOf(data.holder)).toEqual([]);
    holder = await node.holderOf(auth);
  }
  await using again = await data.start(env);
  expect(await again.vaults.variablesOf(holder)).toMatchObject([{ secret: auth.secret_value }]);
});

test("drover vault rotate-key replaces the key file, and prints no key", async () => {
  const data = await withSecret();
  const old = readFileSync(data.file, "utf8").trim();
  const args = [droverBin, "vault", "rotate-key", "--data", data.folder];
  const { code, stdout, output } = await launch(process.execPath, args, { env: cleanEnv(scratchFolder()) }).ended;
  expect([code, stdout], output).toEqual([0, expect.stringMatching(/^mk_\w{16}\n$/)]);
  const rotated = readFileSync(data.file, "utf8").trim();
  expect([rotated === old, output.includes(old), output.includes(rotated)]).toEqual([false, false, false]);
  await data.expectIntact();
});

test("a secret is sealed though a rotation overtakes its look at the keyring", async () => {
  const data = await withSecret();
  await using node = await data.start();
  const keyring = await Keyring.open(
    node.store,
    keySourceOf({}, data.folder, () => {}),
  );
  const rotated = Promise.withResolvers();
  const slow = {
    db: node.store.db.withPlugin({
      transformQuery: ({ node }) => node,
      transformResult: ({ result }) => rotated.promise.then(() => result),
    }),
  };
  const sealing = keyring.seal(slow, ["place"], "text");
  await keyring.rotate(Date.now()).finally(rotated.resolve);
  expect(await keyring.unseal(node.store, ["place"], await sealing)).toBe("text");
});
