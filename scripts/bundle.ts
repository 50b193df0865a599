// Joins the command and the hand into a few files each. Loading their thousand modules one by one was half of a start.
// The library, and the threads that a module starts, go on using the modules as they were compiled.
import { globSync } from "node:fs";
import { join, relative } from "node:path";
import { build } from "rolldown";

const dist = join(import.meta.dirname, "..", "dist");
const entries = globSync(["hand/main.js", "cli/main.js", "cli/hand-process.js", "cli/commands/*.js"], { cwd: dist });

await build({
  input: Object.fromEntries(entries.map((file) => [file.replace(/\.js$/, ""), join(dist, file)])),
  platform: "node",
  // These find files of their own at run time, or depend on the order in which they are loaded.
  external: ["@napi-rs/xattr", "sqlite-vec", "@peculiar/x509", "reflect-metadata"],
  output: { dir: dist, chunkFileNames: "chunks/[name]-[hash].js", comments: false },
  logLevel: "silent",
  plugins: [
    {
      // To import a built-in module is to read all of its getters. Those of `node:http` alone load a whole HTTP client.
      name: "built-ins-stay-lazy",
      resolveId: {
        filter: { id: /^(node:)?(http2?|https|util|crypto|tls|net|stream|zlib|fs|process)$/ },
        handler: (id) => `\0node:${id.replace("node:", "")}.cjs`,
      },
      load: {
        filter: { id: /node:.*\.cjs$/ },
        handler: (id) => `module.exports = process.getBuiltinModule("${id.slice(1, -".cjs".length)}");`,
      },
    },
    {
      name: "modules-keep-their-place",
      transform(code, file) {
        if (!file.startsWith(dist) || !code.includes("import.meta.")) return undefined;
        const distUrl = `import.meta.url.slice(0, import.meta.url.lastIndexOf("/dist/") + "/dist/".length)`;
        const url = `new URL(${JSON.stringify(relative(dist, file))}, ${distUrl})`;
        const meta = { url: `${url}.href`, filename: `toPath(${url})`, dirname: `toPath(new URL(".", ${url}))` };
        const moved = code.replace(/import\.meta\.(url|filename|dirname)/g, (_, name: keyof typeof meta) => meta[name]);
        return `import { fileURLToPath as toPath } from "node:url";\n${moved}`;
      },
    },
  ],
});
