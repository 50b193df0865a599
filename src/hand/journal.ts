import { type FileHandle, open } from "node:fs/promises";
import { DatabaseSync, type SQLTagStore } from "node:sqlite";
import type { CallOutcome } from "../protocol/hand.ts";
import { newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";

/**
 * What a hand knows of its calls, in a file of its own. Every write survives the hand's death. Only `sync` makes it
 * survive the machine's, and only a start needs that: a result that is lost is merely unknown.
 */
export class Journal {
  /** Stays the same for as long as the file does. */
  readonly id: string;
  readonly #file: DatabaseSync;
  readonly #sql: SQLTagStore;
  readonly #writeAheadLog: FileHandle;

  private constructor(file: DatabaseSync, writeAheadLog: FileHandle) {
    this.#file = file;
    this.#sql = file.createTagStore();
    this.#writeAheadLog = writeAheadLog;
    this.id = String(this.#sql.get`select id from journal`?.id);
  }

  /** Waits for, and then holds, the lock that keeps a second hand out. The kernel drops it when its holder dies. */
  static async open(path: string): Promise<Journal> {
    const file = new DatabaseSync(path, { timeout: limits.handStartMs });
    file.exec(`
      pragma locking_mode = exclusive; pragma journal_mode = wal; pragma synchronous = normal; pragma secure_delete = fast;
      begin exclusive;
      create table if not exists journal (id text not null);
      create table if not exists epochs (session text primary key, epoch integer not null) without rowid;
      create table if not exists calls (session text, id text, outcome text, primary key (session, id));
      create table if not exists releases (sandbox text primary key, placement integer not null, busy integer not null) without rowid;
      insert into journal select '${newId("jrnl")}' where not exists (select 1 from journal);
      commit`);
    const journal = new Journal(file, await open(`${path}-wal`, "r"));
    await journal.sync();
    return journal;
  }

  /** Notes that a brain of this epoch exists, or for a sandbox this placement. Returns false if a newer one has been seen. */
  admit(session: string, epoch: number): boolean {
    const newest = Number(this.#sql.get`select epoch from epochs where session = ${session}`?.epoch ?? 0);
    if (epoch > newest) this.#sql.run`insert or replace into epochs values (${session}, ${epoch})`;
    return epoch >= newest;
  }

  /** Notes whether the release that ended a placement also ended a background process. */
  noteRelease(sandbox: string, placement: number, busy: boolean): void {
    this.#sql.run`insert or replace into releases values (${sandbox}, ${placement}, ${Number(busy)})`;
  }

  /** Whether a process may have ended with that placement. Only a release can rule that out. */
  wasBusy(sandbox: string, placement: number): boolean {
    return this.#sql.get`select busy from releases where sandbox = ${sandbox} and placement = ${placement}`?.busy !== 0;
  }

  /** Those that have a call on record. */
  sessions(): string[] {
    return this.#sql.all`select distinct session from calls`.map(({ session }) => String(session));
  }

  find(session: string, callId: string): CallOutcome | undefined {
    const row = this.#sql.get`select outcome from calls where session = ${session} and id = ${callId}`;
    return row && (JSON.parse(String(row.outcome)) as CallOutcome);
  }

  put(session: string, callId: string, outcome: CallOutcome): void {
    this.#sql.run`insert or replace into calls values (${session}, ${callId}, ${JSON.stringify(outcome)})`;
  }

  /** Off the event loop, which SQLite's own sync would block for every session at once. */
  sync(): Promise<void> {
    return this.#writeAheadLog.datasync();
  }

  remove(session: string, callId: string): void {
    this.#sql.run`delete from calls where session = ${session} and id = ${callId}`;
  }

  /** Forgets a session's calls, and turns away every brain that it ever had. For a sandbox, it marks its end. */
  retire(session: string): void {
    this.#sql.run`delete from calls where session = ${session}`;
    this.#sql.run`delete from releases where sandbox = ${session}`;
    this.admit(session, Number.MAX_SAFE_INTEGER);
  }

  isRetired(session: string): boolean {
    return this.#sql.get`select epoch from epochs where session = ${session}`?.epoch === Number.MAX_SAFE_INTEGER;
  }

  /** Free pages and the write-ahead log hold what has been removed. */
  purge(): void {
    this.#file.exec("vacuum; pragma wal_checkpoint(truncate)");
  }

  async close(): Promise<void> {
    this.#file.close();
    await this.#writeAheadLog.close();
  }
}
