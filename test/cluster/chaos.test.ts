import pg from "pg";
import { describe, expect, test } from "vitest";
import { callsOf, check, checks } from "../../scripts/chaos/check.ts";
import { runChaos } from "../../scripts/chaos/run.ts";
import { scratchFolder } from "../support/processes.ts";

const allKept = Object.fromEntries(Object.keys(checks).map((promise) => [promise, []]));

describe.concurrent("chaos", { timeout: 480_000 }, () => {
  test("every promise holds while servers, hands, PostgreSQL and S3 fail", async () => {
    const faults = [
      "kill a server",
      "freeze a server",
      "kill a hand for long",
      "crash PostgreSQL",
      "freeze S3",
    ] as const;
    const evidence = await runChaos({ folder: scratchFolder(), seed: 1, sessions: 8, seconds: 0, faults });
    expect(check(evidence), evidence.printed).toEqual(allKept);
    expect(evidence.witnessed.length).toBeGreaterThan(8);

    // Each check notices the damage that it is there for.
    const [first, ...rest] = evidence.sessions;
    const withFirst = (changes) => ({ ...evidence, sessions: [{ ...first, ...changes }, ...rest] });
    const ran = callsOf(first.log).findLast(({ token, succeeded }) => token && succeeded).token;
    const rewritten = (from, to) =>
      first.log.map((row) =>
        row.type === "tool.finished" ? { ...row, payload: row.payload.replaceAll(from, to) } : row,
      );
    const damaged = {
      "no acknowledged event lost": withFirst({ acknowledged: [...first.acknowledged, { id: "sevt_lost", text: "" }] }),
      "no command run twice": { ...evidence, witnessed: [...evidence.witnessed, ran] },
      "every session finished": withFirst({ history: first.history.slice(0, -1) }),
      "no file lost unless the model was told": withFirst({ log: rewritten(/token-\d+|was lost|is lost/g, "") }),
      "every stream equal to its log": withFirst({ streamed: first.streamed.toSpliced(3, 1) }),
      "nothing leaked": { ...evidence, printed: `the key is ${evidence.secrets[0]}` },
    };
    for (const promise of Object.keys(checks)) expect(check(damaged[promise])[promise], promise).not.toEqual([]);
  });

  test("the checker finds commands that ran twice where the epoch check is switched off, and only there", {
    tags: "slow",
  }, async () => {
    const unfenced = [];
    // For half of the sessions no epoch is older than another, so the store and the hand take any brain for the present one.
    async function prepare({ postgres }, sessions) {
      unfenced.push(...sessions.filter((_, index) => index % 2));
      const database = new pg.Client(postgres.url);
      await database.connect();
      await database.query(`
        create function same_epoch() returns trigger language plpgsql as 'begin new.epoch = 1; return new; end';
        create trigger same_epoch before update on sessions for each row
          when (new.id in ('${unfenced.join("', '")}')) execute function same_epoch()`);
      await database.end();
    }
    // A hand also drops a connection that has fallen silent, which would hide what the epoch does.
    const config = { hands: { lost_after_seconds: 300 } };
    const small = { seed: 1, sessions: 20, seconds: 0, servers: 1, hands: 1, config };
    const evidence = await runChaos({ ...small, folder: scratchFolder(), faults: ["kill a server"], prepare });

    const exposed = evidence.sessions.flatMap(({ id, log }) => (unfenced.includes(id) ? callsOf(log) : []));
    const found = check(evidence)["no command run twice"];
    expect(found).not.toEqual([]);
    expect(exposed.map(({ token }) => `${token} ran 2 times`)).toEqual(expect.arrayContaining(found));
  });
});
