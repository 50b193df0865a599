import { readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { blobsOf, downloaded, loseHand, obedient, output, shell } from "../support/obedient.ts";
import { dropRoot } from "../support/ordinary-user.ts";
import { descendantsOf, isAlive, until } from "../support/processes.ts";
import { Rig, resultsOf, sharedRig, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";

const rig = sharedRig();

const awkward = String.raw`
  mkdir -p empty/inner closed/inner nested unborn; echo secret > private; chmod 600 private; echo x > closed/inner/f
  printf '#!/bin/sh\necho ran' > tool; chmod 755 tool; ln -s tool near; ln -s /etc/passwd far; ln -s nowhere dangling
  echo one > hard; ln hard harder; mkfifo pipe; touch -d '2001-02-03 04:05:06.789' old
  touch -- $'new\nline' $'\xff\xfe' '-r f' 'é 漢' "$(printf 'L%.0s' {1..255})"
  git init -q unborn; git init -q nested; (cd nested; echo n > n; git add n; git -c user.name=a -c user.email=a@example.com commit -qm first)
  echo home > ~/.note; echo report > /mnt/session/outputs/report; chmod 0 closed/inner/f closed/inner`;
const inventory = String.raw`(cd /workspace; find . ~ /mnt/session/outputs -mindepth 1 -printf '%p %y %m %n %l %.19T+\n' 2>&1 | LC_ALL=C sort | od -c | md5sum
  cat private ~/.note /mnt/session/outputs/report; git -C nested log --format=%s; stat -c '%a %y' old; stat -c %a closed/inner)`;

test.each(["the tests' own user", "an ordinary user"])(
  "a sandbox whose hand and disk are gone is rebuilt faithfully, and the model is told what was lost, as %s",
  async (user) => {
    await using own = new Rig();
    if (user === "an ordinary user") dropRoot(own.server);
    await own.start();
    const session = await own.session(obedient);
    await shell(
      session,
      `${awkward}; cd empty; export KEPT='a b'; greet() { echo hello; }; touch /tmp/scratch; sleep 300 &`,
    );
    const before = await output(session, inventory);
    expect(before).toMatch(/secret\nhome\nreport\nfirst\n644 2001-02-03 04:05:06.789000000 \+0000\n0\n/);

    await loseHand(own);
    const [after, notice] = (await output(session, inventory)).split("\n[");
    expect(after).toBe(before);
    expect(notice).toBe(
      "The sandbox was lost, and has been rebuilt from its last checkpoint. Any process that was running has ended, and /tmp is empty.]",
    );
    expect(
      await output(
        session,
        "echo $KEPT $PWD; greet; ls /tmp; cd ..; echo two >> hard; cat harder; chmod 700 closed/inner; ls closed/inner",
      ),
    ).toBe("a b /workspace/empty\nhello\none\ntwo\nf\n");
    await session.expectUsable();
  },
);

test("a folder that goes from under a live sandbox is noticed at the next call", async () => {
  const session = await rig.session(obedient);
  await shell(session, "echo kept > f");
  rmSync(realpathSync(session.folder), { recursive: true });
  expect(await output(session, "cat f")).toMatch(/^kept\n\n\[The sandbox was lost, and has been rebuilt/);
  expect(await output(session, "cat f")).toBe("kept\n");
});

test("a sandbox that is killed keeps its files, and the model is told once that its processes are gone", async () => {
  const session = await rig.session(obedient);
  await shell(session, "echo kept > f; sleep 3011 &");
  const sleeper = await until(() => descendantsOf(rig.server.handPid).find(({ command }) => command === "sleep 3011"));
  const supervisor = Number(readFileSync(`/proc/${sleeper.pid}/stat`, "utf8").split(" ")[3]);
  process.kill(supervisor, "SIGKILL");
  await until(async () => (await session.sandbox()).state === "stopped");
  expect(isAlive(sleeper.pid)).toBe(false);
  expect(await output(session, "cat f")).toMatch(
    /^kept\n\n\[The sandbox was restarted.*any process that was running has ended/,
  );
  expect(await output(session, "cat f")).toBe("kept\n");
});

test("a call whose changes no checkpoint covers is named to the model", async () => {
  await using own = await new Rig().start();
  const session = await own.session(
    steps(bash("echo 1 > first"), { text: "ok" }, bash("echo 2 > second; sleep 300"), bash("ls")),
  );
  await session.turn();
  await session.send(userMessage("go on"));
  await until(() => session.file("second"));
  await loseHand(own);
  const [, unknown, listing] = resultsOf(await session.settled());
  expect(unknown).toContain("outcome of this call is unknown");
  expect(listing).toMatch(
    /^first\n\n\[The sandbox was lost.* What these calls changed is lost: bash .*echo 2 > second/,
  );
  await session.expectUsable();
});

test("every changing call has a checkpoint in the log before its turn stops, and a call that only reads has none", async () => {
  const read = { name: "read", input: { file_path: "n" } };
  const session = await rig.session(
    steps(bash("echo 1 > n"), read, bash("echo 2 > n"), { name: "write", input: { file_path: "n", content: "3\n" } }),
  );
  const results = (await session.turn()).filter(({ type }) => type === "agent.tool_result");
  const log = await session.log();
  expect(log.at(-1).fact.type).toBe("thread.stopped");
  expect(log.flatMap(({ fact }) => fact.checkpoints ?? []).map(({ call_id }) => call_id)).toEqual(
    results.toSpliced(1, 1).map(({ tool_use_id }) => tool_use_id),
  );
  const contents = await Promise.all(
    results.map(async ({ id }) => readFileSync(join(await downloaded(session, `event_id=${id}`), "n"), "utf8")),
  );
  expect(contents).toEqual(["1\n", "1\n", "2\n", "3\n"]);
});

test("a checkpoint shows one moment, though a background process never stops writing", async () => {
  // At any moment exactly one file exists, in one of two folders that are far apart in a scan.
  const mover = "mkdir a m z; touch a/token m/{1..3000}; while :; do mv a/token z/token; mv z/token a/token; done &";
  const session = await rig.session(
    steps(bash(mover), ...Array.from({ length: 8 }, (_, index) => bash(`touch m/*; echo ${index}`))),
  );
  const results = (await session.turn()).filter(({ type }) => type === "agent.tool_result");
  for (const { id } of results) {
    const { body } = await session.drover("GET", `diff?from=${results[0].id}&to=${id}`);
    const moved = body.data.map(({ status }) => status).sort();
    expect([[], ["added", "removed"]]).toContainEqual(moved);
  }
  await rig.client.beta.sessions.delete(session.id);
});

test("a link in a workspace makes the host read and write nothing outside it", async () => {
  const secret = join(rig.server.home, "outside");
  writeFileSync(secret, "canary-outside");
  const session = await rig.session(obedient);
  await shell(session, `mkdir d; echo inside > d/outside; ln -s ${secret} file`);
  const { id } = await shell(session, `rm -r d; ln -s ${rig.server.home} d`);
  const fork = await session.fork(id);
  expect(await output(fork, "readlink d file")).toContain(`${rig.server.home}\n${secret}\n`);
  expect(readFileSync(secret, "utf8")).toBe("canary-outside");
  expect(blobsOf(rig).filter((blob) => blob.includes("canary-outside"))).toEqual([]);
});

test("what is excluded is not kept, and the model hears so at a rebuild", async () => {
  const session = await rig.sessionIn({ checkpoints: { exclude: ["node_modules", "*.o"] } }, obedient);
  await shell(session, "mkdir -p a/node_modules; touch a/node_modules/x a/b.o a/b.c");
  rmSync(realpathSync(session.folder), { recursive: true });
  expect(await output(session, "find . -type f")).toMatch(
    /^\.\/a\/b\.c\n\n\[.*Files that match node_modules, \*\.o are not kept/s,
  );
});

test("an environment can keep nothing: it then has no past to go back to", async () => {
  const session = await rig.sessionIn({ checkpoints: { enabled: false } }, obedient);
  const { id, events } = await shell(session, "echo canary-unkept | rev > f");
  expect(await session.facts("sandbox.checkpointed")).toEqual([]);
  expect(blobsOf(rig).filter((blob) => blob.includes("tpeknu-yranac"))).toEqual([]);
  expect(await session.drover("POST", "fork", { event_id: id })).toMatchObject({
    status: 400,
    body: { error: { message: expect.stringContaining("keeps no checkpoints") } },
  });
  await session.fork(events[0].id);
  rmSync(realpathSync(session.folder), { recursive: true });
  expect(await output(session, "ls")).toMatch(/none of its files were kept/);
});

test("checkpoints past their retention are refused by name, and their blobs are collected", async () => {
  const session = await rig.sessionIn({ checkpoints: { keep_last: 2 } }, obedient);
  const ids = [];
  for (let index = 0; index < 7; index++)
    ids.push((await shell(session, `{ echo version-${index}-; head -c 3M /dev/urandom; } > f`)).id);
  expect((await session.drover("POST", "rewind", { event_id: ids[4] })).body.error.message).toContain("expired");
  expect(readFileSync(join(await downloaded(session, `event_id=${ids[5]}`), "f"), "latin1")).toMatch(/^version-5-/);

  // Any deletion has the collector look, which otherwise waits for its next round.
  await rig.client.beta.sessions.delete((await rig.session(obedient)).id);
  const versions = () =>
    blobsOf(rig)
      .flatMap((blob) => blob.match(/version-\d-/g) ?? [])
      .sort();
  await expect.poll(versions, { timeout: 20_000 }).toEqual(["version-5-", "version-6-"]);
});

test("a checkpoint expires by age too, but never the latest", async () => {
  const session = await rig.sessionIn({ checkpoints: { keep_seconds: 1 } }, obedient);
  const [first, second] = [await shell(session, "echo 1 > f"), await shell(session, "echo 2 > f")];
  await until(async () => (await session.drover("GET", `diff?to=${first.id}`)).status === 400);
  expect(readdirSync(await downloaded(session, `event_id=${second.id}`))).toEqual(["f"]);
});

test("after a restart only what has changed is stored again", async () => {
  await using own = await new Rig().start();
  const session = await own.session(obedient);
  await shell(session, "head -c 3M /dev/urandom > large");
  const hand = own.server.handPid;
  await own.server.stop();
  await until(() => !isAlive(hand));
  await own.server.start();
  await shell(session, "echo 1 > small");
  await loseHand(own);
  const { id } = await shell(session, "echo 2 >> small");
  expect(blobsOf(own).join("").length).toBeLessThan(3.1 * 2 ** 20);
  const folder = await downloaded(session, `event_id=${id}`);
  expect([readFileSync(join(folder, "small"), "utf8"), readFileSync(join(folder, "large")).length]).toEqual([
    "1\n2\n",
    3 * 2 ** 20,
  ]);
});

test("files that a power cut may have torn give way to the checkpoint", async () => {
  await using own = await new Rig().start();
  const session = await own.session(obedient);
  await shell(session, "echo whole > f");
  await own.server.stop("SIGKILL");
  await own.server.killHand();
  writeFileSync(join(session.workspace, "f"), "");
  writeFileSync(join(own.server.data, "hand", "sandboxes", ".boot"), "an earlier boot");
  await own.server.start();
  expect(await output(session, "cat f")).toMatch(/^whole\n\n\[The sandbox was lost, and has been rebuilt/);
});

test("a session that is terminated in mid-call stores its files first", async () => {
  const session = await rig.session(steps(bash("echo kept > f; sleep 60")));
  await session.send(userMessage("go"));
  await until(() => session.file("f"));
  await session.drover("POST", "terminate");
  await until(async () => (await session.facts("session.archived"))[0]);
  expect(readFileSync(join(await downloaded(session), "f"), "utf8")).toBe("kept\n");
});

test("a sandbox that is rebuilt in mid-turn gets its mounts again before the next call", async () => {
  const store = await rig.client.beta.memoryStores.create({ name: "notes" });
  await rig.client.beta.memoryStores.memories.create(store.id, { path: "/old.md", content: "old\n" });
  const session = await rig.session(
    steps(bash("true"), async () => {
      rmSync(realpathSync(session.folder), { recursive: true });
      await downloaded(session);
      return { calls: [bash("echo more >> /mnt/memory/notes/old.md; cat /mnt/memory/notes/old.md")] };
    }),
    { session: { resources: [{ type: "memory_store", memory_store_id: store.id }] } },
  );
  expect(resultsOf(await session.turn())[1]).toMatch(/^old\nmore\n/);
});

test("closed folders come back over a lower layer as they were, and what was left out is named", async () => {
  const session = await rig.sessionIn(
    { setup_script: "mkdir ro gone; touch ro/old gone/old stays; export LEAK=1" },
    obedient,
  );
  const { id } = await shell(
    session,
    "rm -r ro gone; mkdir ro a b; chmod 555 ro; echo x > a/f; ln a/f b/f; chmod 644 a; truncate -s 3G model.bin",
  );
  const fork = await session.fork(id);
  const [listing, notices] = (await output(fork, "ls . ro; stat -c %a a ro; cat b/f; echo ${LEAK-}")).split("\n[");
  expect(listing).toBe(".:\na\nb\nro\nstays\n\nro:\n644\n555\nx\n\n");
  expect(notices).toContain("are gone: /workspace/model.bin.");
  expect(await output(await fork.fork((await shell(fork, "true")).id), "true")).not.toContain("model.bin");
  expect(
    (await session.drover("GET", "diff")).body.data.flatMap(({ status, path }) => (status === "removed" ? path : [])),
  ).toEqual(["gone", "gone/old", "ro/old"]);
});

test("going back to before the first change keeps the lower layers, whatever has expired", async () => {
  const session = await rig.sessionIn({ setup_script: "date +%N > built", checkpoints: { keep_last: 1 } }, obedient);
  const first = await shell(session, "cat built; touch a");
  await shell(session, "touch b");
  const { environment_id } = await session.retrieve();
  await rig.http("POST", `/drover/v1/environments/${environment_id}/builds`);
  await until(
    async () =>
      (await rig.http("GET", `/drover/v1/environments/${environment_id}/builds`)).body.data[0].status === "succeeded",
  );
  expect(await output(await session.fork(first.events[0].id), "cat built; ls")).toBe(`${first.text}built\n`);
});

test("a file that the disk has no room to copy is left out, and the server goes on", async () => {
  await using own = new Rig();
  const { server } = own;
  const script = 'mkdir "$0" && mount -t tmpfs -o size=120m tmpfs "$0" && exec "$@"';
  const asRoot = process.getuid() === 0 ? [] : ["--map-current-user", "--keep-caps"];
  server.command = ["unshare", "--mount", ...asRoot, "sh", "-c", script, server.data, ...server.command];
  await own.start();
  const session = await own.session(obedient);
  expect(await output(session, "df -m --output=size . | tail -1")).toMatch(/^ *120\n$/);
  await shell(session, "head -c 70M /dev/urandom > large; echo small > small");
  expect((await session.facts("sandbox.checkpointed")).at(-1).checkpoints).toMatchObject([
    { left_out: ["/workspace/large"] },
  ]);
  expect((await session.drover("GET", "diff")).body.data.map(({ path }) => path)).toEqual(["small"]);
  await session.expectUsable();
});
