import { parentPort } from "node:worker_threads";
import { markdownOf } from "./markdown.ts";

/** One of `PageReader`'s threads. */
parentPort?.on("message", ({ html, url }: { html: string; url: string }) => {
  parentPort?.postMessage(markdownOf(html, url));
});
