import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import {
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  type RequestListener,
  type ServerResponse,
} from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll } from "vitest";
import { orderedSession } from "../support/drivers.ts";
import { httpsServer, trustTestCa } from "../support/https.ts";
import { onLoopback } from "../support/network.ts";
import { cleanEnv, scratchFolder } from "../support/processes.ts";
import { type Rig, type TestSession, toolset } from "../support/rig.ts";
import type { Json } from "../support/scripted/shapes.ts";

/** Every address here is one of our own servers on loopback. A sandbox keeps 127.0.0.1 for itself, so they use others. */

export const setup = { config: { egress: { allow_private: ["127.0.0.2", "127.0.0.3"] } }, env: trustTestCa };
export const newSecret = (more = "") => `canary-${randomBytes(12).toString("hex")}${more}`;
export const auto = [{ ...toolset, default_config: { permission_policy: { type: "auto" } } }];

export interface Received {
  method: string;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
}

/** One host, by HTTP and by HTTPS. It answers "ok", but for the paths in `routes`. */
export async function siteAt(host: string, routes: Record<string, (got: Received, response: Json) => void> = {}) {
  const begun: string[] = [];
  const received: Received[] = [];
  const handle: RequestListener = (request, response) => {
    const { method = "", url = "", headers } = request;
    begun.push(url);
    const answer = (body: Buffer) => {
      const got = { method, url, headers, body: body.toString() };
      received.push(got);
      const route = routes[url.split(/[/?]/)[1]];
      if (route) route(got, response);
      else response.end("ok\n");
    };
    buffer(request).then(answer, () => {});
  };
  const [secure, plain] = [await httpsServer(handle, host), await onLoopback(createServer(handle), host)];
  afterAll(() => [secure, plain].forEach((server) => server[Symbol.dispose]()));
  const at = (url: string) => received.filter((got) => got.url === url);
  return { host, https: secure.url, http: `http://${host}:${plain.port}`, begun, at };
}

/** Git's own backend, for whoever brings the token. */
export async function gitHostAt(host: string, token: string) {
  const root = scratchFolder();
  const env = cleanEnv(root, { GIT_PROJECT_ROOT: root, GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "agent" });
  const git = (...args: string[]) => execFileSync("git", args, { cwd: root, env, encoding: "utf8", input: "" }).trim();
  const requests: { line: string; hasToken: boolean }[] = [];
  const serve = async (request: IncomingMessage, response: ServerResponse) => {
    const hasToken = request.headers.authorization === `Basic ${btoa(`x-access-token:${token}`)}`;
    requests.push({ line: `${request.method} ${request.url}`, hasToken });
    if (!hasToken) return void response.writeHead(401, { "www-authenticate": "Basic" }).end();
    const [PATH_INFO, QUERY_STRING] = (request.url ?? "").split("?");
    const { "content-type": CONTENT_TYPE, "content-encoding": HTTP_CONTENT_ENCODING } = request.headers;
    const about = { PATH_INFO, QUERY_STRING, CONTENT_TYPE, HTTP_CONTENT_ENCODING, REQUEST_METHOD: request.method };
    const backend = spawn("git", ["http-backend"], { env: { ...env, ...about }, stdio: ["pipe", "pipe", "ignore"] });
    request.pipe(backend.stdin.on("error", () => {}));
    const output = await buffer(backend.stdout);
    const split = output.indexOf("\r\n\r\n");
    const type = /content-type: (.*)/i.exec(output.toString("latin1", 0, split))?.[1] ?? "text/plain";
    response.writeHead(200, { "content-type": type }).end(output.subarray(split + 4));
  };
  const server = await httpsServer((request, response) => void serve(request, response), host);
  afterAll(() => server[Symbol.dispose]());

  function repository(name: string) {
    const inside = (...args: string[]) => git("-C", join(root, `${name}.git`), ...args);
    git("init", "-q", "--bare", "-b", "main", `${name}.git`);
    const first = inside("-c", "user.name=a", "-c", "user.email=a@test", "commit-tree", "-m", "one", inside("mktree"));
    inside("update-ref", "refs/heads/main", first);
    const url = `${server.url}/${name}.git`;
    return {
      url,
      mark: `repository:${host}:${server.port}/${name}`,
      resource: (more = {}) => ({ type: "github_repository", url, authorization_token: token, ...more }),
      allowPushOptions: () => inside("config", "receive.advertisePushOptions", "true"),
      refs: () => inside("for-each-ref", "--format=%(refname)").split("\n"),
    };
  }
  return { url: server.url, requests, repository };
}

export const commit = "git -c user.name=a -c user.email=a@test commit -q --allow-empty -m more";

/** A vault with these variables. Each is for `hosts`, in headers and bodies, unless it says otherwise. */
export async function vaultWith(rig: Rig, hosts: string[], variables: Record<string, string | object>) {
  const { id } = await rig.client.beta.vaults.create({ display_name: "test" });
  const ids: Record<string, string> = {};
  for (const [secret_name, given] of Object.entries(variables)) {
    const auth = {
      type: "environment_variable",
      secret_name,
      networking: { type: "limited", allowed_hosts: hosts },
      ...(typeof given === "string" ? { secret_value: given } : given),
    };
    ids[secret_name] = (await rig.client.beta.vaults.credentials.create(id, { auth })).id;
  }
  return { id, ids };
}

/** With no `hosts`, its environment is unrestricted. */
export function sessionWith(rig: Rig, { hosts, vault, drover = {}, agent = {}, session = {} }: Json = {}) {
  const networking = hosts ? { type: "limited", allowed_hosts: hosts } : { type: "unrestricted" };
  const more = { config: { networking }, agent, session: { vault_ids: vault && [vault.id], ...session } };
  return orderedSession(rig, drover, more);
}

/** Lets a command go on that waits for this file. */
export function touch({ workspace }: TestSession, name: string): void {
  writeFileSync(join(workspace, name), "");
}
