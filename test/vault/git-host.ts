import { execFile, execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { httpsServer } from "../support/https.ts";
import { cleanEnv, scratchFolder } from "../support/processes.ts";
import { answering, newSecret } from "./support.ts";

type Files = Record<string, string | Buffer | { link: string }>;

const identity = ["-c", "user.name=test", "-c", "user.email=test@example.test"];

/** For a command in a sandbox. */
export const commit = (message: string) => `git ${identity.join(" ")} commit -q --allow-empty -m ${message}`;

/** `git http-backend` behind HTTPS. One token opens all its repositories, as a personal one does. */
export async function gitHost() {
  const root = scratchFolder();
  const env = cleanEnv(root, { GIT_CONFIG_NOSYSTEM: "1" });
  const host = {
    token: newSecret("git"),
    visits: [] as { method: string; url: string; token: string | undefined }[],
    /** Sees every request first, and may answer it. */
    before: (() => {}) as (request, response) => unknown,
  };

  const listening = await httpsServer(
    answering(async (request, response) => {
      const { method = "", url = "", headers } = request;
      const token = atob(headers.authorization?.replace("Basic ", "") ?? "").split(":")[1];
      host.visits.push({ method, url, token });
      const body = await buffer(request).catch(() => "");
      await host.before(request, response);
      if (response.headersSent || response.destroyed) return;
      if (token !== host.token && !url.startsWith("/public"))
        return void response.writeHead(401, { "www-authenticate": 'Basic realm="git"' }).end();

      const [PATH_INFO, QUERY_STRING = ""] = url.split("?");
      const variables = {
        GIT_PROJECT_ROOT: root,
        GIT_HTTP_EXPORT_ALL: "1",
        REMOTE_USER: "test",
        REQUEST_METHOD: method,
        PATH_INFO,
        QUERY_STRING,
        CONTENT_TYPE: headers["content-type"],
        HTTP_GIT_PROTOCOL: headers["git-protocol"],
        HTTP_CONTENT_ENCODING: headers["content-encoding"],
      };
      const options = { env: { ...env, ...variables }, encoding: "buffer", maxBuffer: 2 ** 26 } as const;
      const running = promisify(execFile)("git", ["http-backend"], options);
      running.child.stdin.on("error", () => {}).end(body);
      const { stdout } = await running.catch((failure) => failure);
      const split = stdout.indexOf("\r\n\r\n");
      const lines = stdout.toString("latin1", 0, split).split("\r\n");
      const { Status = "200", ...fields } = Object.fromEntries(lines.map((line) => line.split(": ")));
      response.writeHead(Number.parseInt(Status, 10), fields).end(stdout.subarray(split + 4));
    }),
  );

  let count = 0;
  function repository(files: Files = { "README.md": "hello\n" }, owner = "team") {
    const path = `/${owner}${count++}/app.git`;
    const [bare, work] = [join(root, path), scratchFolder()];
    const git = (...args: string[]) =>
      execFileSync("git", [...identity, `--git-dir=${bare}`, `--work-tree=${work}`, ...args], { env, cwd: work })
        .toString()
        .trim();
    /** Commits to `main`, and returns the hash. */
    const add = (more: Files) => {
      for (const [name, content] of Object.entries(more)) {
        mkdirSync(dirname(join(work, name)), { recursive: true });
        if (typeof content === "object" && "link" in content) symlinkSync(content.link, join(work, name));
        else writeFileSync(join(work, name), content);
      }
      git("add", "-A");
      git("commit", "-q", "-m", "more");
      return git("rev-parse", "main");
    };
    execFileSync("git", ["init", "-q", "--bare", "--template=", "-b", "main", bare], { env });
    const url = listening.url + path;
    return {
      url,
      git,
      add,
      first: add(files),
      refs: () => git("for-each-ref", "--format=%(refname)").split("\n"),
      visits: () => host.visits.filter((visit) => visit.url.startsWith(path)),
      resource: (more = {}) => ({ type: "github_repository", url, authorization_token: host.token, ...more }),
    };
  }

  return Object.assign(host, listening, { repository });
}
