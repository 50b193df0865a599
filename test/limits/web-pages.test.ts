/** @module-tag slow */
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import type { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { PageReader } from "../../src/tools/web/reader.ts";
import { lowering } from "../support/lowered.ts";
import { named } from "./support.ts";

function newReader() {
  const reader = new PageReader();
  const threads: Worker[] = [];
  const note = (thread: Worker) => threads.push(thread);
  process.on("worker", note);
  onTestFinished(() => process.off("worker", note) && reader.close());
  const read = (html: string) =>
    reader.markdownOf("default", { html, url: "https://example.test/" }, new AbortController().signal);
  return { read, threads };
}

/** A busy machine is not to decide these tests. */
const patient = { webConvertMs: 200_000 };

test("webConvertMs: a page that is built to stall a parser is given up, and the next is read", async () => {
  const { read } = newReader();
  const styles = named(50_000).map((name) => `i i b.${name}{display:none}`);
  {
    using _ = lowering({ webConvertMs: 1000 });
    expect(await read(`<style>${styles.join("")}</style>${"<i><b></b></i>".repeat(50_000)}`)).toBeUndefined();
  }
  using _ = lowering(patient);
  expect(await read("<p>Text.</p>")).toBe("Text.");
});

test("webConvertBytes: a page that needs a larger heap is given up, and the next is read", async () => {
  const large = `<p>Text.</p><div hidden>${"<i></i>".repeat(200_000)}</div>`;
  using _ = lowering(patient);
  expect(await newReader().read(large)).toBe("Text.");
  using __ = lowering({ webConvertBytes: 32 * 2 ** 20 });
  const { read } = newReader();
  expect([await read(large), await read("<p>Text.</p>")]).toEqual([undefined, "Text."]);
});

test("webConvertersMax: any number of pages at once share so many threads", async () => {
  using _ = lowering(patient);
  const { read, threads } = newReader();
  const most = limits.webConvertersMax;
  for (const words of [most, most + 1, 10 * most].map((count) => named(count))) {
    expect(await Promise.all(words.map((word) => read(`<p>${word}</p>`)))).toEqual(words);
    expect(threads).toHaveLength(most);
  }
});

test("webConverterIdleMs: a thread serves the next page within that time, and ends after it", async () => {
  using _ = lowering(patient);
  const { read, threads } = newReader();
  await read("<p>One.</p>");
  await setTimeout(1000);
  using __ = lowering({ webConverterIdleMs: 100 });
  await read("<p>Two.</p>");
  expect(threads).toHaveLength(1);
  await once(threads[0], "exit");
  expect([await read("<p>Three.</p>"), threads.length]).toEqual(["Three.", 2]);
});
