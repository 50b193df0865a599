import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { absenceOf } from "../../src/api/absent.ts";
import { routes } from "../../src/api/routes.ts";
import { root } from "../support/processes.ts";

const read = (path) => readFileSync(join(root, path), "utf8");
const nameOf = (method, path) => `${method} ${path.replace(/\$?\{[^}]*\}|:\w+/g, "{}").replace(/\/?(\?.*)?$/, "")}`;
const sorted = (names) => [...new Set(names)].sort((a, b) => a.localeCompare(b));

/** Every request that either generation of the SDK can make, with the query parameters that it declares. */
const requests = globSync("node_modules/{@anthropic-ai/sdk,anthropic-sdk-0}/resources/**/*.mjs", { cwd: root })
  // Those are for Amazon's service, which has filters of its own.
  .filter((file) => !file.includes("/bedrock/"))
  .flatMap((file) =>
    read(file)
      .split(/this\._client\s*\.(?=get|post|put|patch|delete)/)
      .slice(1),
  )
  // That address comes from an earlier reply.
  .filter((call) => !call.startsWith("get(batch.results_url"))
  .map((call) => {
    const [, verb, path] = /^(\w+?)(?:APIList)?\((?:path )?[`']([^`']+)/.exec(call);
    const [, declared = ""] = /queryParams: \[(.*?)\],/s.exec(call) ?? [];
    const name = nameOf(verb.toUpperCase(), path);
    return { name, path: name.split(" ")[1], parameters: declared.match(/(?<=')[\w[\]]+(?=')/g) ?? [] };
  });
const served = requests.filter(({ path }) => !absenceOf(path));
const ours = new Map(
  routes.filter(({ path }) => path.startsWith("/v1/")).map((route) => [nameOf(route.method, route.path), route]),
);
const rows = [...read("docs/compatibility.md").matchAll(/^\| `(\/v1\/[^`]+)` +\|(.*)\|$/gm)];

test("every route of the SDK is served or refused by name, and no other is under /v1/", () => {
  expect(sorted(served.map(({ name }) => name))).toEqual(sorted(ours.keys()));
});

test("a route takes every query parameter that the SDK can send", () => {
  const sent = served.flatMap(({ name, parameters }) => parameters.map((parameter) => `${name} ${parameter}`));
  const taken = [...ours].flatMap(([name, { query = z.object({}) }]) =>
    Object.keys(z.toJSONSchema(query, { io: "input", unrepresentable: "any" }).properties).map(
      (parameter) => `${name} ${parameter}`,
    ),
  );
  expect(sent).toContain("GET /v1/agents created_at[gte]");
  expect(sent.filter((each) => !taken.includes(each))).toEqual([]);
});

test("docs/compatibility.md lists the routes that are served, and those that are refused", () => {
  const listed = rows.flatMap(([, under, rest]) =>
    [...rest.matchAll(/`(GET|POST|DELETE) (\/[^`]*)`/g)].flatMap(([, method, below]) =>
      absenceOf(under) ? [] : nameOf(method, under + below),
    ),
  );
  expect(sorted(listed)).toEqual(sorted(ours.keys()));

  const refused = requests.filter(({ path }) => absenceOf(path)).map(({ path }) => path.split("/", 3).join("/"));
  expect(sorted(rows.map(([, under]) => under).filter(absenceOf))).toEqual(sorted(refused));
});
