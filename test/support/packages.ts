import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { architecture, file, tarOf, zipOf } from "./archives.ts";
import { onLoopback } from "./network.ts";
import { scratchFolder } from "./processes.ts";

/** In a sandbox, 127.0.0.1 is the sandbox itself. */
export const packageHost = "127.0.0.2";

/** An npm registry, a Python index and a Debian repository on loopback. Each package is a program that prints its version. */
export class PackageServer {
  url = "";
  /** The paths that were asked for. */
  readonly requests: string[] = [];
  readonly #pages = new Map<string, { type: string; body: Buffer | string }>();
  readonly #published = { npm: {}, pip: {}, apt: [] };
  #listening: Disposable | undefined;

  async start(): Promise<this> {
    const server = createServer(({ url }, response) => {
      const { pathname } = new URL(url, this.url);
      this.requests.push(pathname);
      const page = this.#pages.get(pathname);
      response.writeHead(page ? 200 : 404, { "content-type": page?.type ?? "text/plain" }).end(page?.body);
    });
    const listening = await onLoopback(server, packageHost);
    this.#listening = listening;
    this.url = `http://${packageHost}:${listening.port}`;
    return this;
  }

  [Symbol.dispose](): void {
    this.#listening?.[Symbol.dispose]();
  }

  /** The package files that were asked for, of those whose name has this word. */
  downloads(word: string): string[] {
    return this.requests.filter((path) => /\.(tgz|whl|deb)$/.test(path) && path.includes(word));
  }

  npm(name: string, version: string, more = {}): void {
    const manifest = { name, version, main: "index.js", bin: { [name]: "cli.js" }, ...more };
    const members = [
      file("package/package.json", JSON.stringify(manifest)),
      file("package/index.js", `module.exports = "${name} ${version}";`),
      file("package/cli.js", '#!/usr/bin/env node\nconsole.log(require("./index.js"));', 0o755),
    ];
    const body = gzipSync(tarOf(...members));
    const path = this.#serve(`/npm/${name}/-/${name}-${version}.tgz`, body);
    const dist = { tarball: this.url + path, integrity: `sha512-${hash("sha512", body, "base64")}` };
    const versions = Object.assign((this.#published.npm[name] ??= {}), { [version]: { ...manifest, dist } });
    this.#serve(
      `/npm/${name}`,
      JSON.stringify({ name, versions, "dist-tags": { latest: version } }),
      "application/json",
    );
  }

  pip(name: string, version: string): void {
    const info = `${name}-${version}.dist-info`;
    const members = [
      file(`${name}.py`, `def main():\n    print("${name} ${version}")\n`),
      file(`${info}/METADATA`, `Metadata-Version: 2.1\nName: ${name}\nVersion: ${version}\n`),
      file(`${info}/WHEEL`, "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
      file(`${info}/entry_points.txt`, `[console_scripts]\n${name} = ${name}:main\n`),
    ];
    const record = [...members.map(({ path }) => path), `${info}/RECORD`].map((path) => `${path},,\n`).join("");
    const wheel = `${name}-${version}-py3-none-any.whl`;
    const path = this.#serve(`/pip/files/${wheel}`, zipOf(...members, file(`${info}/RECORD`, record)));
    const links = (this.#published.pip[name] ??= []);
    links.push(`<a href="${path}">${wheel}</a>`);
    this.#serve(`/pip/simple/${name}/`, `<!DOCTYPE html>${links.join("")}`, "text/html");
  }

  /** Its `postinst` leaves a mark in `/var/lib`. */
  apt(name: string, version: string, { depends = "" } = {}): void {
    const fields = {
      Package: name,
      Version: version,
      Architecture: architecture,
      Maintainer: "Tests",
      Depends: depends,
    };
    const control = Object.entries({ ...fields, Description: name })
      .map(([key, value]) => (value ? `${key}: ${value}\n` : ""))
      .join("");
    const files = {
      "DEBIAN/control": control,
      "DEBIAN/postinst": `#!/bin/sh\necho configured > /var/lib/${name}\n`,
      [`usr/bin/${name}`]: `#!/bin/sh\necho ${name} ${version}\n`,
    };
    const root = join(scratchFolder(), "root");
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(root, path)), { recursive: true, mode: 0o755 });
      writeFileSync(join(root, path), content, { mode: 0o755 });
    }
    execFileSync("dpkg-deb", ["--root-owner-group", "-Zgzip", "--build", root], { stdio: "ignore" });
    const body = readFileSync(`${root}.deb`);
    const filename = `${name}_${version}.deb`;
    this.#serve(`/apt/${filename}`, body);
    this.#published.apt.push(
      `${control}Filename: ${filename}\nSize: ${body.length}\nSHA256: ${hash("sha256", body)}\n`,
    );
    this.#serve("/apt/Packages", this.#published.apt.join("\n"));
  }

  get aptSource(): string {
    return `deb [trusted=yes] ${this.url}/apt ./`;
  }

  #serve(path: string, body: Buffer | string, type = "application/octet-stream"): string {
    this.#pages.set(path, { type, body });
    return path;
  }
}
