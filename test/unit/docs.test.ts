import { existsSync, globSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { configSchema } from "../../src/config/schema.ts";
import { handProtocol, handRequest } from "../../src/protocol/hand.ts";
import { limits } from "../../src/protocol/limits.ts";
import { root } from "../support/processes.ts";

const read = (path) => readFileSync(join(root, path), "utf8");
const units = { "": 1, ms: 1, s: 1000, min: 60_000, h: 3_600_000, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30 };

test("docs/limits.md gives every limit its present value", () => {
  const rows = read("docs/limits.md").matchAll(/^\| `(\w+)` +\| ([\d,.]+) ?(\w*) +\|/gm);
  expect(
    Object.fromEntries(rows.map(([, name, value, unit]) => [name, Number(value.replaceAll(",", "")) * units[unit]])),
  ).toEqual(limits);
});

test("docs/guarantees.md names tests that exist", () => {
  const named = [...read("docs/guarantees.md").matchAll(/`(test\/\S+)`: "([^"]+)"/g)];
  expect(named.length).toBeGreaterThan(8);
  expect(named.filter(([, file, title]) => !read(file).includes(title)).map(([line]) => line)).toEqual([]);
});

/** As GitHub makes them. */
const anchorsOf = (page) =>
  [...read(page).matchAll(/^#+ (.*)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\d_ -]/gu, "")
      .replaceAll(" ", "-"),
  );

test("links between the docs lead to a file, and to a heading that it has", () => {
  const broken = globSync(["*.md", "docs/*.md"], { cwd: root }).flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
      .filter(([, file, anchor]) => {
        const target = file ? join(page, "..", file) : page;
        return !existsSync(join(root, target)) || (anchor && !anchorsOf(target).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test("the README's index has every page of the manual", () => {
  const index = read("README.md").split("## Manual")[1];
  expect(globSync("docs/*.md", { cwd: root }).filter((page) => !index.includes(`](${page})`))).toEqual([]);
});

const unnamed = (page, names) => names.filter((name) => !new RegExp(`\`${name}[\` ]|^${name}:`, "m").test(read(page)));

test("docs/cli.md names every command", () => {
  const commands = readdirSync(join(root, "src/cli/commands")).map((file) => basename(file, ".ts"));
  expect(unnamed("docs/cli.md", commands)).toEqual([]);
});

test("docs/configuration.md names every key of drover.yaml", () => {
  expect(unnamed("docs/configuration.md", Object.keys(configSchema.shape))).toEqual([]);
});

test("docs/hand-protocol.md has the present version, and every method with its fields", () => {
  const page = "docs/hand-protocol.md";
  const names = handRequest.options.flatMap(({ shape }) => [shape.method.value, ...Object.keys(shape)]);
  expect(read(page)).toMatch(new RegExp(`This is\\sversion\\s${handProtocol}\\.`));
  expect(unnamed(page, names)).toEqual([]);
});

test("the lock file names no registry", () => {
  expect(read("package-lock.json")).not.toMatch(/"resolved": "http/);
});
