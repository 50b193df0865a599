// Joins the command and the hand into a few files each. Loading their thousand modules one by one was half of a start.
// The library, and the threads that a module starts, go on using the modules as they were compiled.
import { globSync } from "node:fs";
import { join, relative } from "node:path";
import { build, type ChunkingContext, type Plugin } from "rolldown";

const dist = join(import.meta.dirname, "..", "dist");

/** To import a built-in module is to read all of its getters. Those of `node:http` alone load a whole HTTP client. */
const withGetters = /^(node:)?(http2?|https|util|crypto|tls|net|stream|zlib|fs|process)$/;
/** Some builds of Node compile each of these from its source. Our modules get them when they first use one of their names. */
const seldomUsed = /^node:(https?|tls|zlib|dns\/promises|readline|stream\/consumers|vm|worker_threads)$/;

const builtInsStayLazy: Plugin = {
  name: "built-ins-stay-lazy",
  resolveId: {
    filter: { id: [withGetters, seldomUsed] },
    handler(id, importer) {
      if (seldomUsed.test(id) && importer?.startsWith(dist)) return `\0later:${id.replace("node:", "")}.cjs`;
      return withGetters.test(id) ? `\0now:${id.replace("node:", "")}.cjs` : undefined;
    },
  },
  load: {
    filter: { id: /(now|later):.*\.cjs$/ },
    handler(id) {
      const [when, name] = id.slice(1, -".cjs".length).split(":");
      const builtIn = `process.getBuiltinModule("node:${name}")`;
      const onDemand = `Object.create(new Proxy({}, { get: (_, name) => ${builtIn}[name] }))`;
      return `module.exports = ${when === "now" ? builtIn : onDemand};`;
    },
  },
};

const modulesKeepTheirPlace: Plugin = {
  name: "modules-keep-their-place",
  transform(code, file) {
    if (!file.startsWith(dist) || !code.includes("import.meta.")) return undefined;
    const distUrl = `import.meta.url.slice(0, import.meta.url.lastIndexOf("/dist/") + "/dist/".length)`;
    const url = `new URL(${JSON.stringify(relative(dist, file))}, ${distUrl})`;
    const meta = { url: `${url}.href`, filename: `toPath(${url})`, dirname: `toPath(new URL(".", ${url}))` };
    const moved = code.replace(/import\.meta\.(url|filename|dirname)/g, (_, name: keyof typeof meta) => meta[name]);
    return `import { fileURLToPath as toPath } from "node:url";\n${moved}`;
  },
};

/** The library for certificates registers its parts as it loads, through a polyfill that it does not import itself. */
const certificatesLoadInOrder: Plugin = {
  name: "certificates-load-in-order",
  transform: {
    filter: { id: /node_modules\/(@peculiar|tsyringe)\/.*\.js$/ },
    handler: (code) => ({ code: `import "reflect-metadata";\n${code}`, moduleSideEffects: true }),
  },
};

/**
 * A schema is built by calls, which a bundler must assume to have effects. So a program that wants one constant of a file
 * would build all of its schemas. `protocol` holds only shapes, and what is not used of it can go.
 */
const shapesArePure: Plugin = {
  name: "shapes-are-pure",
  transform(code, file) {
    if (!file.startsWith(join(dist, "protocol"))) return undefined;
    const values = this.parse(code)
      .body.map((node) => (node.type === "ExportNamedDeclaration" ? node.declaration : node))
      .flatMap((node) => (node?.type === "VariableDeclaration" ? node.declarations : []))
      // A function that is wrapped would lose its name.
      .flatMap(({ init }) => (init && /^(Call|Object|Array)Expression$/.test(init.type) ? [init] : []));
    return values.reduceRight(
      (text, { start, end }) =>
        `${text.slice(0, start)}/* @__PURE__ */ (() => (${text.slice(start, end)}))()${text.slice(end)}`,
      code,
    );
  },
};

/** Every module that these load before they run, and not these themselves. */
function loadedBy(patterns: string[], graph: ChunkingContext): Set<string> {
  const importsOf = (id: string) => graph.getModuleInfo(id)?.importedIds ?? [];
  const loaded = new Set(globSync(patterns, { cwd: dist }).flatMap((file) => importsOf(join(dist, file))));
  for (const id of loaded) for (const next of importsOf(id)) loaded.add(next);
  return loaded;
}

/**
 * What the last of the `layers` loads becomes one file for each layer, with the modules that no earlier one loads. So a
 * start opens a few files, and a small command does not load the server. The rest is split by who imports it.
 */
async function bundle(entries: string[], layers: Record<string, string[]>, ...plugins: Plugin[]): Promise<void> {
  let loaded: (readonly [string, Set<string>])[] | undefined;
  function layerOf(id: string, graph: ChunkingContext): string | undefined {
    loaded ??= Object.entries(layers).map(([name, patterns]) => [name, loadedBy(patterns, graph)]);
    return loaded.at(-1)?.[1].has(id) ? loaded.find(([, modules]) => modules.has(id))?.[0] : undefined;
  }
  const files = globSync(entries, { cwd: dist });
  await build({
    input: Object.fromEntries(files.map((file) => [file.replace(/\.js$/, ""), join(dist, file)])),
    platform: "node",
    // These find files of their own at run time.
    external: ["@napi-rs/xattr", "sqlite-vec"],
    output: {
      dir: dist,
      chunkFileNames: "chunks/[name]-[hash].js",
      comments: false,
      // One other character makes V8 hold the whole of a file at two bytes for each.
      charset: "ascii",
      codeSplitting: { groups: [{ name: layerOf, includeDependenciesRecursively: false }] },
    },
    preserveEntrySignatures: "allow-extension",
    logLevel: "silent",
    plugins: [builtInsStayLazy, modulesKeepTheirPlace, certificatesLoadInOrder, ...plugins],
  });
}

// Apart, so that the hand holds only what it uses of the modules that it shares with the server.
await bundle(["hand/main.js", "cli/hand-process.js"], { hand: ["hand/main.js"] }, shapesArePure);
await bundle(["cli/main.js", "cli/commands/*.js"], {
  command: ["cli/main.js"],
  client: ["cli/commands/ps.js"],
  host: ["cli/hand.js"],
  commands: ["cli/commands/*.js"],
  server: ["cli/serve.js"],
});
