import { existsSync } from "node:fs";
import { mkdir, readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { syncFolder } from "../blobs/durable.ts";
import { tryLock } from "../host/lock.ts";
import { isDiskFull, messageOf, OperatorError, unless } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import { migrations } from "../store/migrate.ts";
import { DatabaseFile } from "../store/sqlite/file.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { draftMark, removeAll, takeBackup } from "./take.ts";

/** Named by its schema, so a migration that fails at every start pushes no older backup out. */
const nameOf = (schema: number) => `schema-${schema}.tar`;
const ownName = /^schema-\d+\.tar/;

/** The backups that a server takes before it migrates, and whatever else backups leave in its data folder. */
export class KeptBackups {
  readonly #dataFolder: string;
  readonly #layout: Layout;
  readonly #say: (line: string) => void;

  constructor(dataFolder: string, say: (line: string) => void) {
    this.#dataFolder = dataFolder;
    this.#layout = layoutOf(dataFolder);
    this.#say = say;
  }

  /** A whole backup, since the new version will collect blobs that the old database names. With none, it throws. */
  async takeBeforeMigration(env: NodeJS.ProcessEnv): Promise<void> {
    const schema = schemaOf(this.#layout.database);
    if (schema === 0 || schema >= migrations.length) return;
    const migrating = `Migrating the data from schema ${schema} to ${migrations.length}`;
    if (env.DROVER_SKIP_BACKUP) return this.#say(`${migrating}, with no backup, as DROVER_SKIP_BACKUP is set.`);
    const destination = join(this.#layout.kept, nameOf(schema));
    this.#say(`${migrating}, after a backup to ${destination}.`);
    try {
      await this.tidy(Date.now());
      await mkdir(this.#layout.kept, { recursive: true, mode: 0o700 });
      await syncFolder(this.#dataFolder);
      await takeBackup(this.#dataFolder, destination, { replaces: true });
    } catch (error) {
      throw new OperatorError(
        `${messageOf(error)} The data was not migrated. Mend that, or run \`drover backup\` to another disk and start once with DROVER_SKIP_BACKUP=1.`,
        { cause: error },
      );
    }
    await this.tidy(Date.now());
  }

  /** Removes the backups that are too old or too many, and what a backup or a restore that was killed has left. */
  async tidy(now: number): Promise<void> {
    using lock = tryLock(this.#layout.lock);
    if (lock)
      await this.#keep((at, newer) => newer < limits.keptBackupsMax && at > now - limits.keptBackupMs, "it is too old");
  }

  /** For an erasure: removes them all, and lets no backup begin until the result is disposed. Nothing, if one is under way. */
  async clear(): Promise<Disposable | undefined> {
    using held = new DisposableStack();
    if (!held.use(tryLock(this.#layout.lock))) return undefined;
    await this.#keep(() => false, "it may hold what is being erased");
    return held.move();
  }

  async #keep(isWanted: (at: number, newer: number) => boolean, reason: string): Promise<void> {
    const { kept, spared, restoring } = this.#layout;
    for (const left of [spared, restoring]) await removeAll(left);
    const backups: { path: string; at: number }[] = [];
    for (const name of (await readdir(kept).catch(unless("ENOENT"))) ?? []) {
      if (!ownName.test(name)) continue;
      const path = join(kept, name);
      if (name.includes(draftMark)) await removeAll(path);
      else backups.push({ path, at: (await stat(path)).mtimeMs });
    }
    for (const [newer, { path, at }] of backups.sort((a, b) => b.at - a.at).entries()) {
      if (isWanted(at, newer)) continue;
      await removeAll(path);
      await syncFolder(kept);
      this.#say(`Deleted the backup ${path}, as ${reason}.`);
    }
  }
}

function schemaOf(file: string): number {
  if (!existsSync(file)) return 0;
  try {
    using database = new DatabaseFile(file);
    return database.schema;
  } catch (error) {
    if (isDiskFull(error)) throw error;
    throw new OperatorError(`Cannot open ${file}: ${messageOf(error)}.`, { cause: error });
  }
}
