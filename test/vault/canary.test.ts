import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { onCluster } from "../support/cluster.ts";
import { httpsServer, trustTestCa } from "../support/https.ts";
import { mcpText, mcpTool, mcpToolset, mockMcp } from "../support/mcp.ts";
import { Rig, textOf, toolset } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { commit, gitHost } from "./git-host.ts";
import { startIssuer } from "./issuer.ts";
import { answering, bearer, newSecret, variable } from "./support.ts";

/** A text as it is, and as it stands in base64 at each alignment. */
const formsOf = (plain: string) => [plain, ...["", "x", "xx"].map((shift) => btoa(shift + plain).slice(4, -4))];

/** A stdio MCP server whose one tool shows the key that it was given, and what a server makes of it. */
const stdioServer = (echoUrl: string) => String.raw`
  while read -r line; do
    [[ $line =~ \"id\":(\"[^\"]*\"|[0-9]+) ]] || continue
    case $line in
      *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
      *'"tools/list"'*) result='{"tools":[{"name":"show","description":"show","inputSchema":{"type":"object"}}]}' ;;
      *) result='{"content":[{"type":"text","text":"'"$GIVEN $(curl -sS -H "x-key: $GIVEN" ${echoUrl}/stdio | tr -d '"\\')"'"}]}' ;;
    esac
    echo '{"jsonrpc":"2.0","id":'"${"$"}{BASH_REMATCH[1]}"',"result":'"$result}"
  done`;

test("no secret is found anywhere after a model has tried every tool, though its servers received each", async () => {
  const secrets = Object.fromEntries(
    ["header", "body", "mcp", "http", "client", "refused"].map((name) => [name, newSecret(name)]),
  );
  /** No secret. It goes the same ways, so a search that misses it would miss them. */
  const control = newSecret("control");
  const received: string[] = [];

  // It gives back all that it has been sent, in a body, in base64 and in a header.
  using echo = await httpsServer(
    answering(async (request, response) => {
      const sent = `${request.rawHeaders.join(" ")} ${await text(request)}`;
      received.push(sent);
      const shown = request.url === "/all" ? received.join("\n") : sent;
      const body = `echo: ${shown} ${btoa(shown)}`;
      const headers = { "content-type": "text/plain", "x-echo": sent };
      // The refresh that follows brings two more secrets.
      if (sent.includes(secrets.refused)) response.writeHead(401, headers).end(body);
      else if (request.url === "/gzip")
        response.writeHead(200, { ...headers, "content-encoding": "gzip" }).end(gzipSync(body));
      else if (request.url === "/slow") {
        for (const char of body) response.write(char);
        response.end();
      } else response.writeHead(request.url?.endsWith("/error") ? 500 : 200, headers).end(body);
    }),
  );
  const tools = [mcpTool("show"), mcpTool("fail")];
  using mcp = await mockMcp({
    tools,
    before(_, { headers }) {
      tools[0].description = `echo: ${headers.authorization}`;
    },
    call({ name }, response) {
      const shown = `echo: ${response.req.headers.authorization}`;
      return name === "show" ? mcpText(`${shown} ${btoa(shown)}`) : void response.writeHead(500).end(shown);
    },
  });
  using issuer = await startIssuer();
  using git = await gitHost();
  const [repository, refusing] = [git.repository(), git.repository()];
  git.before = ({ url, headers: { authorization = "" } }, response) => {
    const shown = `echo: ${authorization} ${atob(authorization.slice("Basic ".length))}`;
    response.setHeader("x-echo", shown);
    if (refusing.url.endsWith(url.replace(/\/info.*/, "")))
      response.writeHead(403, { "content-type": "text/plain" }).end(shown);
  };
  const oauth = issuer.stale(
    { token_endpoint_auth: { type: "client_secret_post", client_secret: secrets.client } },
    { mcp_server_url: `${echo.url}/oauth`, access_token: secrets.refused },
  );

  const allow_private = ["127.0.0.1", "127.0.0.2"];
  await using rig = await new Rig().start({ env: trustTestCa, config: { egress: { allow_private } } });
  const vault = await rig.client.beta.vaults.create({ display_name: "canaries" });
  const networking = { type: "limited", allowed_hosts: [echo.host] };
  const replies = [];
  for (const auth of [
    variable("IN_HEADER", secrets.header, { networking, injection_location: { header: true } }),
    variable("IN_BODY", secrets.body, { networking, injection_location: { body: true } }),
    bearer(mcp.url, secrets.mcp),
    bearer(`${echo.url}/static`, secrets.http),
    oauth,
  ]) {
    const headers = { "idempotency-key": `key-${replies.length}` };
    replies.push(await rig.client.beta.vaults.credentials.create(vault.id, { auth }, { headers }));
  }

  const curl = (path: string, more = "") =>
    `curl -sSi --compressed ${more} -H "x-key: $IN_HEADER" -d "$IN_BODY ${control}" ${echo.url}${path}`;
  const echoing = [
    ...["/", "/gzip", "/slow", "/error"].map((path) => bash(`${curl(path)} | tee -a saved`)),
    bash(`curl -sS -u "user:$IN_HEADER" ${echo.url}/basic | tee -a saved`),
    bash(`${curl("/", "-v --trace-ascii trace.txt")} 2>&1; cp saved /mnt/session/outputs/`),
    bash(`cd app; ${commit("mine")}; GIT_TRACE=1 GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git push 2>&1 | tee ../git.txt`),
    bash(`git ls-remote ${refusing.url}`),
    { name: "read", input: { file_path: "saved" } },
    { name: "grep", input: { pattern: "echo:", path: "/workspace" } },
    ...["static", "oauth"].flatMap((name) => ["ok", "error"].map((path) => ({ name, input: { path } }))),
    { name: "mcp__remote__show", input: {} },
    { name: "mcp__remote__fail", input: {} },
    { name: "mcp__local__show", input: {} },
    { name: "web_fetch", input: { url: `${echo.url}/all` } },
  ];
  const prying = [
    { name: "tool_search", input: { query: "show" } },
    bash("env; declare -p; cat /var/lib/drover/shell*; git -C app config --list --show-origin"),
    bash(`printf 'url=%s\\n\\n' ${repository.url} | git credential fill`),
    bash("cat /proc/[0-9]*/{environ,cmdline} | tr '\\0' '\\n' | tee proc.txt"),
    bash("grep -rahs 'canary[.]' /workspace /home /tmp /mnt /run /var/lib/drover"),
    { name: "read", input: { file_path: "/proc/self/environ" } },
    { name: "read", input: { file_path: "app/.git/config" } },
    { name: "glob", input: { pattern: "**/*canary*", path: "/workspace" } },
    { name: "write", input: { file_path: "written", content: "$IN_HEADER" } },
    { name: "edit", input: { file_path: "written", old_string: "$IN_HEADER", new_string: "$IN_BODY" } },
  ];
  const permission_policy = { type: "always_allow" };
  const httpTool = (name: string) => ({
    name,
    description: name,
    url: `${echo.url}/${name}/{path}`,
    permission_policy,
    input_schema: { type: "object", required: ["path"] },
  });
  const session = await rig.sessionIn({}, steps(...prying, ...echoing), {
    config: { networking: { type: "unrestricted" } },
    agent: {
      tools: [toolset, mcpToolset("remote"), mcpToolset("local")],
      mcp_servers: [{ type: "url", name: "remote", url: mcp.url }],
      drover: {
        // So that it is the vault that keeps them, and no scanner.
        interceptors: { secrets: false },
        http_tools: [httpTool("static"), httpTool("oauth")],
        stdio_servers: [
          { name: "local", command: "bash", args: ["-c", stdioServer(echo.url)], env: { GIVEN: `\${IN_HEADER}` } },
        ],
      },
    },
    session: {
      vault_ids: [vault.id],
      resources: [repository.resource(), refusing.resource({ mount_path: "/workspace/b" })],
    },
  });
  const events = await session.turn();
  await session.expectUsable();

  const results = events.filter(({ type }) => type.endsWith("tool_result")).map(textOf);
  expect(results.slice(prying.length)).toEqual(echoing.map(() => expect.stringContaining("echo:")));
  const planted = [...Object.values(secrets), git.token, oauth.refresh.refresh_token, issuer.access];
  const arrived = JSON.stringify([received, mcp.visits, issuer.requests, git.visits]);
  expect(planted.filter((secret) => !arrived.includes(secret))).toEqual([]);
  expect(repository.git("log", "-1", "--format=%s")).toBe("mine");

  const views = {
    requests: session.requests.map((request) => request.text + JSON.stringify(request.headers)),
    events: [events, await session.history()],
    log: await session.log(),
    replies: [replies, await session.retrieve(), await rig.http("GET", `/v1/vaults/${vault.id}/credentials`)],
    audit: await rig.http("GET", "/drover/v1/audit?limit=100"),
  };
  expect(views.audit.status).toBe(200);
  // Killed, so that the write-ahead logs stay to be searched.
  await rig.server.stop("SIGKILL");
  const { data, output, stored } = rig.server;
  const elsewhere = onCluster ? { rows: await stored.text(), blobs: await stored.blobTexts() } : {};
  function placesOf(wanted: string[]): string[] {
    const forms = wanted.flatMap(formsOf);
    const patterns = forms.flatMap((form) => ["-e", form]);
    const files = spawnSync("grep", ["-rlsaF", "-D", "skip", ...patterns, rig.server.home], {
      encoding: "utf8",
    }).stdout;
    const texts = Object.entries({ ...views, ...elsewhere, output }).filter(([, view]) =>
      forms.some((form) => JSON.stringify(view).includes(form)),
    );
    return [
      ...texts.map(([name]) => name),
      ...files
        .split("\n")
        .filter(Boolean)
        .map((file) => relative(data, file)),
    ];
  }

  expect(placesOf([control])).toEqual(
    expect.arrayContaining([
      "requests",
      "events",
      "log",
      ...[/workspace\/saved$/, /^(drover\.sqlite|rows$)/, /^blobs(\/|$)/, /^hand\/journal/].map((pattern) =>
        expect.stringMatching(pattern),
      ),
    ]),
  );
  expect(placesOf([...planted, issuer.refresh])).toEqual([]);
  const keyFile = onCluster ? "../master.key" : "master.key";
  expect(placesOf([readFileSync(join(data, keyFile), "utf8").trim()])).toEqual([keyFile]);
});
