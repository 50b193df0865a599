import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { expect, test } from "vitest";
import { dropRoot } from "../support/ordinary-user.ts";
import { descendantsOf, launch, root, scratchFolder, statusField } from "../support/processes.ts";
import { providerKey, Rig, resultsOf, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig({ env: { HOST_ONLY: "canary-variable" } });
const isRoot = process.getuid?.() === 0;

test("a sandbox sees no host file outside its image, by any tool or link", async () => {
  const secret = join(rig.server.home, "secret");
  writeFileSync(secret, "canary-file");
  const results = await rig.calls(
    bash(`ln -s ${secret} link; cat link; ls ${rig.server.data} /root; ls /home /etc`),
    { name: "read", input: { file_path: "link" } },
    { name: "grep", input: { pattern: "canary", path: secret } },
    { name: "write", input: { file_path: "link", content: "overwritten" } },
  );
  expect(results.join()).not.toMatch(/canary|drover\.sqlite|shadow/);
  expect(results[0]).toContain("/home:\nagent\n");
  expect(readFileSync(secret, "utf8")).toBe("canary-file");
});

test("a sandbox sees no host process and no host variable, and the hand holds none", async () => {
  const script = steps(
    bash(String.raw`hostname; ls -d /proc/[0-9]* | wc -l; env; cat /proc/[0-9]*/{environ,cmdline} | tr '\0' '\n'`),
  );
  const session = await rig.session(script);
  const [seen] = resultsOf(await session.turn());
  const [hostname, processes] = seen?.split("\n") ?? [];
  expect([hostname, Number(processes) < 8]).toEqual(["sandbox", true]);
  expect(seen).toContain("HOME=/home/agent");
  expect(seen).not.toContain(rig.server.home);
  for (const text of [seen, readFileSync(`/proc/${rig.server.handPid}/environ`, "utf8")]) {
    for (const canary of ["canary-variable", providerKey, apiKey]) expect(text).not.toContain(canary);
  }
  await session.expectUsable();
});

test("a sandbox has no network, not even the host's loopback", async () => {
  const results = await rig.calls(
    bash(`echo > /dev/tcp/127.0.0.1/${new URL(rig.server.url).port}`),
    bash("tail -n +2 /proc/net/route"),
  );
  expect(results).toEqual([expect.stringContaining("Connection refused"), "(no output)"]);
});

test("a sandbox can write only where it is meant to, and gains no rights", async () => {
  const [writable, rights] = await rig.calls(
    bash(
      "for path in / /usr /etc /dev /run/drover /proc/sys/kernel/core_pattern /tmp /dev/shm ~ .; do [ -w $path ] && echo $path; done",
    ),
    bash(
      "id -un; grep -E 'CapEff|NoNewPrivs' /proc/self/status; unshare -U true 2>/dev/null || echo no namespaces; awk 'BEGIN { print 1 + 1 }'",
    ),
  );
  expect(writable).toBe("/tmp\n/dev/shm\n/home/agent\n.\n");
  expect(rights).toBe("agent\nCapEff:\t0000000000000000\nNoNewPrivs:\t1\nno namespaces\n2\n");
  const users = descendantsOf(rig.server.handPid).map(({ pid }) => statusField(pid, "Uid"));
  expect(new Set(users.filter(Number.isInteger))).toEqual(new Set([isRoot ? 65533 : process.getuid?.()]));
});

test("two sessions share nothing", async () => {
  await rig.calls(bash("touch mine ~/mine /tmp/mine; export MINE=1"));
  expect(await rig.calls(bash("find . ~ /tmp -name mine; echo ${MINE-unset}"))).toEqual(["unset\n"]);
});

test("a session that uses no tool starts no sandbox", async () => {
  const session = await rig.session(steps());
  await session.turn();
  expect(existsSync(session.folder)).toBe(false);
});

test("if no sandbox can start, the call fails with the cause and nothing runs on the host", async () => {
  const bin = scratchFolder();
  chmodSync(bin, 0o755);
  writeFileSync(join(bin, "bwrap"), "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1", {
    mode: 0o755,
  });
  await using broken = await new Rig().start({ env: { PATH: `${bin}:/usr/bin:/bin` } });
  const session = await broken.session(steps(bash(`touch ${bin}/ran`)));
  expect(resultsOf(await session.turn())).toEqual([
    expect.stringMatching(/^No sandbox could be started.*uid map.*drover doctor/),
  ]);
  expect(existsSync(join(bin, "ran"))).toBe(false);
  await session.expectUsable();
});

test("it all works for an ordinary user, in a data folder with a long name", async () => {
  await using ordinary = new Rig();
  const { server } = ordinary;
  server.data = join(server.home, "long ".repeat(40), "data");
  dropRoot(server);
  await ordinary.start();
  const session = await ordinary.session(steps(bash("mkdir -p a/b; echo hi > a/b/f; cat a/b/f; chmod 0 a/b a")));
  expect(resultsOf(await session.turn())).toEqual(["hi\n"]);
  expect(statusField(server.handPid, "Uid")).not.toBe(0);
  await ordinary.client.beta.sessions.delete(session.id);
  await expect.poll(() => existsSync(session.folder), { timeout: 20_000 }).toBe(false);
});

test("a descriptor that the operator's shell left open reaches no sandbox", async () => {
  await using own = new Rig();
  const secret = join(own.server.home, "secret");
  writeFileSync(secret, "canary-descriptor");
  own.server.command = ["bash", "-c", 'exec "$@" 200<"$0"', secret, ...own.server.command];
  await own.start();
  expect(await own.calls(bash("cat <&200"))).toEqual([expect.stringContaining("Bad file descriptor")]);
});

test("closing those descriptors spares the one through which Node is still reading the extra certificates", async () => {
  const file = join(scratchFolder(), "authorities.pem");
  const certificates = Array.from({ length: 5 }, () => rootCertificates).flat();
  writeFileSync(file, certificates.join("\n"));
  const script = `
    const { closeInheritedDescriptors } = await import(process.argv[1]);
    const tls = process.getBuiltinModule("tls");
    for (let times = 0; times < 50; times++) await new Promise((next) => setTimeout(next, 1)).then(closeInheritedDescriptors);
    console.log(tls.getCACertificates("extra").length);`;
  const args = ["--input-type=module", "--eval", script, join(root, "dist", "hand", "machine.js")];
  const { output } = await launch(process.execPath, args, { env: { NODE_EXTRA_CA_CERTS: file } }).ended;
  expect(output).toBe(`${certificates.length}\n`);
});
