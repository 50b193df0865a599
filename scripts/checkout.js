// Brings a checkout up to date. Each step first sees whether there is anything to do.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { newEnoughNode } from "../bin/node.js";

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

/** Runs `make` unless `output` was made from just these files and folders. */
function remake(output, inputs, make) {
  const filesOf = (path) =>
    statSync(join(root, path)).isFile()
      ? [path]
      : readdirSync(join(root, path))
          .sort((a, b) => a.localeCompare(b))
          .flatMap((name) => filesOf(join(path, name)));
  const digest = inputs
    .flatMap(filesOf)
    .reduce((hash, path) => hash.update(`${path}\0${read(path)}\0`), createHash("sha256"))
    .digest("hex");
  if (read(`${output}/.source`) === digest) return;
  console.error(`Building ${output}.`);
  rmSync(join(root, output), { recursive: true, force: true });
  make();
  writeFileSync(join(root, output, ".source"), digest);
}

export function build(env) {
  const tool = (name, ...args) => must(join(root, "node_modules/.bin", name), args, env);
  const scripts = ["scripts/reply-schemas.ts", "scripts/bundle.ts"];
  remake("dist", ["src", "tsconfig.json", "tsconfig.build.json", ...scripts, "package-lock.json"], () => {
    // Finding faults is left to `npm run typecheck`. Each further checker would work out the same types again.
    tool("tsc", "--project", "tsconfig.build.json", "--noCheck", "--checkers", "1");
    for (const script of scripts) must(newEnoughNode(), [script], env);
  });
  const client = ["src/client", "src/protocol/headers.ts", "src/protocol/limits.ts"];
  remake(
    "console/dist",
    ["console/src", "console/index.html", "console/vite.config.ts", "package-lock.json", ...client],
    () => tool("vite", "build", "console", "--logLevel", "warn"),
  );
}
