import { once } from "node:events";
import { describe, expect, test } from "vitest";
import { Client } from "../../src/cli/client.ts";
import { limits } from "../../src/protocol/limits.ts";
import { memoryLimits } from "../../src/protocol/memory.ts";
import { png } from "../support/images.ts";
import type { Rig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { apiKey } from "../support/server-process.ts";
import { call } from "../threads/support.ts";
import { Api, astral, bound, costly, edge, expectSame, ofBytes, slow, succeeding, wide } from "./support.ts";

/** What a command can reach in its sandbox, and with the files that it leaves. */
export function sandbox(rig: Rig): void {
  const api = new Api(rig);
  /** Prints what `ofBytes` gives. */
  const printing = (bytes: number) =>
    `{ yes 羊 | head -n ${Math.floor(bytes / 3)} | tr -d '\\n'; printf '${"x".repeat(bytes % 3)}'; }`;
  const touching = (count: number, folder = ".") => bash(`cd ${folder} && seq ${count} | xargs touch`);
  const read = (file_path: string) => call("read", { file_path });

  describe("tools", () => {
    edge("outputBytesMax", "a command's loses its middle", async (size, isPast) => {
      const { last } = await succeeding(rig, [bash(printing(size))]);
      if (isPast) expect(last).toMatch(/^羊{5000}\n\[… \d bytes left out …\]\n羊{4999}x$/);
      else expectSame(last, ofBytes(size));
    });
    edge("outputBytesMax", "grep's loses its end", async (size, isPast) => {
      const { last } = await succeeding(rig, [
        bash(`${printing(size - 5)} >a`),
        call("grep", { pattern: "羊", path: "a" }),
      ]);
      expectSame(
        last,
        `a:1:${ofBytes(size - 5)}\n${isPast ? "[Cut at 30000 bytes. Narrow the pattern or the path.]" : ""}`,
      );
    });
    edge("readBytesMax", "of a file", async (size, isPast) => {
      const { last } = await succeeding(rig, [bash(`${printing(size)} >a`), read("a")]);
      expectSame(
        last,
        isPast ? `${ofBytes(size - 1)}\n[Cut at 100000 bytes, in line 1. Use view_range to read on.]` : ofBytes(size),
      );
    });
    bound(
      "floodBytesMax",
      "of one command",
      /printed over 1073741824 bytes/,
      (size) => succeeding(rig, [bash(`yes | head -c ${size}`)]),
      // A command that ends with that byte may have ended before it can be stopped.
      { step: 2 ** 26, slow: true },
    );
    bound("commandMsMax", "of a command", /timeout_ms: /, (size) =>
      succeeding(rig, [bash("true", { timeout_ms: size })]),
    );
    bound("pathCharsMax", "a pattern", /pattern: .*4096/, async (size) => {
      const pattern = astral(size);
      expect((await succeeding(rig, [bash(`echo ${pattern} >a`), call("grep", { pattern })])).last).toBe(
        `a:1:${pattern}\n`,
      );
    });

    const edit = call("edit", { file_path: "a", old_string: "b", new_string: "cc", replace_all: true });
    bound(
      "editBytesMax",
      "of a file",
      /larger than 16777216 bytes/,
      async (size) => {
        const { last } = await succeeding(rig, [
          bash(`{ ${printing(size - 1)}; printf b; } >a`),
          edit,
          bash("wc -c <a; tail -c 2 a"),
        ]);
        expect(last).toBe(`${size + 1}\ncc`);
      },
      slow,
    );
    bound("editMatchesMax", "with replace_all", /over 10000 places/, async (size) => {
      expect((await succeeding(rig, [bash(`yes b | head -n ${size} >a`), edit, bash("grep -c cc a")])).last).toBe(
        `${size}\n`,
      );
    });
    const drawing = (width: number) => `base64 -d <<<${png(width, 1)} >a.png`;
    bound("imageSidePixelsMax", "for read", /8001×1/, (size) => succeeding(rig, [bash(drawing(size)), read("a.png")]));
    bound(
      "imageBytesMax",
      "for read",
      /larger than 3670016 bytes/,
      async (size) => {
        const { ends } = await succeeding(rig, [bash(`${drawing(1)}; truncate -s ${size} a.png`), read("a.png")]);
        expect(Buffer.from(ends[1].content[0].source.data, "base64").length).toBe(size);
      },
      slow,
    );
    edge("globResultsMax", "says that there are more", async (size, isPast) => {
      const lines = (await succeeding(rig, [touching(size), call("glob", { pattern: "*" })])).last.split("\n");
      expect(lines.filter((line) => line.startsWith("/"))).toHaveLength(limits.globResultsMax);
      expect(lines.at(-1)?.includes("Narrow the pattern")).toBe(isPast);
    });
    test("replyCharsMax: a file and a command of nearly that size", costly, async () => {
      const content = wide(limits.replyCharsMax - 100);
      for (const made of [call("write", { file_path: "a", content }), bash(`echo -n ${content} >a`)])
        expectSame((await succeeding(rig, [made])).session.file("a"), content);
    });
    bound(
      "forwardsMax",
      "at once",
      /already has 64 forwarded/,
      async (size) => {
        const serving =
          "socat TCP-LISTEN:8000,fork,backlog=100 PIPE &>/dev/null & until : </dev/tcp/127.0.0.1/8000; do sleep 0.1; done 2>/dev/null";
        const { session } = await succeeding(rig, [bash(serving)]);
        const client = new Client(() => ({ url: rig.server.url, key: apiKey }));
        using open = new DisposableStack();
        for (let count = 0; count < size; count++) {
          const socket = open.adopt(await client.upgrade(session.id, 8000), (each) => each.destroy());
          socket.write(`${count}`);
          expect(String(await once(socket, "data"))).toBe(`${count}`);
        }
      },
      slow,
    );
    bound(
      "sandboxShmBytes",
      "one file",
      /No space left/,
      (size) => succeeding(rig, [bash(`head -c ${size} /dev/zero >/dev/shm/a`)]),
      slow,
    );
    bound(
      "sandboxTmpBytes",
      "one file",
      /No space left/,
      (size) => succeeding(rig, [bash(`trap 'rm /tmp/a' EXIT; head -c ${size} /dev/zero >/tmp/a`)]),
      slow,
    );
    bound(
      "preallocateBytesMax",
      "fallocate",
      /not supported/,
      (size) => succeeding(rig, [bash(`fallocate -l ${size} a && rm a`)]),
      slow,
    );
  });

  describe("outputs and memories", () => {
    const outputs = "/mnt/session/outputs";
    const filesOf = ({ id }: Json) => api.all(`/v1/files?limit=1000&scope_id=${id}`);

    edge(
      "outputFileBytesMax",
      "of one file",
      async (size, isPast) => {
        const { session, last } = await succeeding(rig, [bash(`${printing(size)} >${outputs}/a`)]);
        expect(last.includes("larger than 33554432 bytes")).toBe(isPast);
        expect((await filesOf(session)).map(({ size_bytes }) => size_bytes)).toEqual(isPast ? [] : [size]);
      },
      slow,
    );
    edge(
      "mountEntriesMax",
      "in outputs",
      async (size, isPast) => {
        const { session, last } = await succeeding(rig, [touching(size, outputs)]);
        expect(last).toMatch(isPast ? /over 10000 files/ : /^\(no output\)$/);
        expect((await filesOf(session)).length).toBe(isPast ? 0 : size);
      },
      slow,
    );
    edge(
      "mountBatchesMax",
      "the rest follows after the next call",
      async (size, isPast) => {
        const writing = bash(
          `cd ${outputs}; for name in $(seq ${size}); do truncate -s ${limits.mountBatchBytes} $name; done`,
        );
        const { session, results } = await succeeding(rig, isPast ? [writing, bash("true")] : [writing]);
        if (isPast) expect(results[0]).toContain("The rest follows after the next call");
        expect(await filesOf(session)).toHaveLength(size);
      },
      slow,
    );
    edge("innerPathBytesMax", "of an output", async (size, isPast) => {
      const path = `${`${astral(50)}/`.repeat(5)}${ofBytes(size - 5 * 201)}`;
      const { session, last } = await succeeding(rig, [
        bash(`cd ${outputs}; mkdir -p $(dirname ${path}); touch ${path}`),
      ]);
      expect(last).toMatch(isPast ? /offered for download: .*1024/ : /^\(no output\)$/);
      expect((await filesOf(session)).map(({ filename }) => filename)).toEqual(isPast ? [] : [path]);
    });
    test("memoriesPerStoreMax: written by one command, and read in another session", costly, async () => {
      const { id } = await api.post("/v1/memory_stores", { name: "notes" });
      const given = { session: { resources: [{ type: "memory_store", memory_store_id: id }] } };
      const writing = bash(
        `cd /mnt/memory/notes; for name in $(seq ${memoryLimits.memoriesPerStoreMax + 1}); do echo $name >$name; done`,
      );
      expect((await succeeding(rig, [writing], given)).last.match(/was not saved.*2000/g)).toHaveLength(1);
      expect((await succeeding(rig, [bash("ls /mnt/memory/notes | wc -l")], given)).last).toBe(
        `${memoryLimits.memoriesPerStoreMax}\n`,
      );
    });
  });

  describe("a workspace", () => {
    const after = async (command: Json, path: string) =>
      api.get(`/drover/v1/sessions/${(await succeeding(rig, [command])).session.id}/${path}`);

    bound(
      "folderPageSizeMax",
      "limit",
      /^400 limit: /,
      async (size) => {
        expect((await after(touching(size), `workspace/folder?limit=${size}`)).data).toHaveLength(size);
      },
      slow,
    );
    edge(
      "diffFilesMax",
      "says how many more",
      async (size, isPast) => {
        const { data, omitted } = await after(touching(size), "diff");
        expect([data.length, omitted]).toEqual([limits.diffFilesMax, Number(isPast)]);
      },
      slow,
    );
    edge(
      "diffFileBytesMax",
      "has no patch",
      async (size, isPast) => {
        const [{ patch }] = (await after(bash(`${printing(size)} >a`), "diff")).data;
        expect(patch?.includes(ofBytes(size)) ?? null).toBe(isPast ? null : true);
      },
      slow,
    );
    edge("diffEditsMax", "has no patch", async (size, isPast) => {
      const [{ patch }] = (await after(bash(`seq ${size} >a`), "diff")).data;
      expect(patch?.endsWith(`+${size}\n`) ?? null).toBe(isPast ? null : true);
    });
    test("diffEditsMax: in a large file whose lines are alike", costly, async () => {
      const lines = (every: number) => bash(`seq 500000 | awk '{ print ($1 % ${every} ? 0 : 1) }' >a`);
      const { session, ends } = await succeeding(rig, [lines(501), lines(503)]);
      const { data } = await api.get(`/drover/v1/sessions/${session.id}/diff?from=${ends[0].id}`);
      expect(data).toMatchObject([{ path: "a", status: "changed" }]);
    });
    bound(
      "archiveBytesMax",
      "moved out, in blocks of tar's",
      /^400 .*1073741824 bytes/s,
      async (size) => {
        const session = await rig.sessionIn(
          { checkpoints: { enabled: false } },
          steps(bash(`truncate -s ${size - 20_480} a`)),
        );
        await session.turn();
        let bytes = 0;
        for await (const chunk of (await api.fetch("GET", `/drover/v1/sessions/${session.id}/workspace`)).body ?? [])
          bytes += chunk.length;
        expect(bytes).toBeGreaterThan(size - 20_480);
      },
      { step: 20_480, slow: true },
    );
  });

  describe("a build", () => {
    async function built(drover: object, command: string): Promise<string> {
      const { id } = await api.post("/v1/environments", { name: "a", drover });
      return (await succeeding(rig, [bash(command)], { session: { environment_id: id } })).last;
    }
    test("buildsKept: the oldest is forgotten", costly, async () => {
      const { id } = await api.post("/v1/environments", { name: "a", drover: { setup_script: "true" } });
      const builds = async () => (await api.get(`/drover/v1/environments/${id}/builds`)).data;
      for (let count = 0; count <= limits.buildsKept; count++) {
        await api.post(`/drover/v1/environments/${id}/builds`);
        await expect.poll(async () => (await builds())[0].status, { timeout: 60_000 }).toBe("succeeded");
      }
      await expect.poll(builds).toHaveLength(limits.buildsKept);
    });
    bound(
      "setupScriptCharsMax",
      "runs whole",
      /^400 drover.setup_script: /,
      async (size) => {
        expect(await built({ setup_script: `echo ${astral(size - 19)} >/workspace/a` }, "wc -c </workspace/a")).toBe(
          `${4 * (size - 19) + 1}\n`,
        );
      },
      slow,
    );
  });
}
