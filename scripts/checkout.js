// Brings a checkout up to date. Each step first sees whether there is anything to do.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));

const read = (path) => (existsSync(join(root, path)) ? readFileSync(join(root, path), "utf8") : undefined);

// Output goes to stderr: `npm pack` and `npm start` both have a stdout that programs read.
function must(program, args, env) {
  const { status, error } = spawnSync(program, args, { cwd: root, env, stdio: ["ignore", 2, 2] });
  if (status === 0) return;
  console.error(`Set-up stopped, as \`${[program, ...args].join(" ")}\` failed. ${error?.message ?? ""}`);
  process.exit(1);
}

export function installPackages(env) {
  const packagesOf = (path) => JSON.parse(read(path) ?? "{}").packages ?? {};
  const installed = packagesOf("node_modules/.package-lock.json");
  const isPresent = ([path, { version, optional }]) => !path || optional || installed[path]?.version === version;
  if (Object.entries(packagesOf("package-lock.json")).every(isPresent)) return;
  console.error("Installing packages.");
  // The flags undo what an outer npm may have left in the environment.
  must(
    "npm",
    ["ci", "--include=dev", "--ignore-scripts", "--no-global", "--no-dry-run", "--no-audit", "--no-fund"],
    env,
  );
}

export function build(env) {
  const sources = readdirSync(join(root, "src"), { recursive: true }).filter((name) => name.endsWith(".ts"));
  const inputs = [
    ...sources.sort((a, b) => a.localeCompare(b)).map((name) => join("src", name)),
    "tsconfig.json",
    "tsconfig.build.json",
  ];
  const digest = inputs
    .reduce((hash, path) => hash.update(`${path}\0${read(path)}\0`), createHash("sha256"))
    .digest("hex");
  if (read("dist/.source") === digest) return;
  console.error("Building.");
  rmSync(join(root, "dist"), { recursive: true, force: true });
  must(join(root, "node_modules/.bin/tsc"), ["--project", "tsconfig.build.json"], env);
  writeFileSync(join(root, "dist/.source"), digest);
}
