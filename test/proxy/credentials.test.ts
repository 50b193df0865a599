import { execFileSync } from "node:child_process";
import { brotliCompressSync, gzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";
import { orders, perform } from "../support/drivers.ts";
import { httpsServer, trustTestCa } from "../support/https.ts";
import { tlsServer, tunnelProxy } from "../support/network.ts";
import { ofType, Rig, sharedRig } from "../support/rig.ts";
import { newSecret, sessionWith, setup, siteAt, vaultWith } from "./world.ts";

const secrets = { KEY: newSecret(), ODD: newSecret('+/"&='), IN_HEADER: newSecret(), IN_BODY: newSecret() };
const stars = "*".repeat(secrets.KEY.length);
const heard = Promise.withResolvers();
const other = await siteAt("127.0.0.3");
const api = await siteAt("127.0.0.2", {
  echo: ({ headers, body }, response) =>
    response.setHeader("x-seen", headers.authorization ?? "").end(`${headers.authorization ?? ""}|${body}`),
  packed({ url }, response) {
    const coding = url.split("/")[2];
    response.setHeader("content-encoding", coding).end((coding === "br" ? brotliCompressSync : gzipSync)(secrets.KEY));
  },
  stream(_, response) {
    response.write(`first\n${secrets.KEY.slice(0, 9)}`);
    void heard.promise.then(() => response.end(`${secrets.KEY.slice(9)}\n`));
  },
  heard: (_, response) => heard.resolve(response.end()),
  away: (_, response) => response.writeHead(307, { location: `${other.https}/redirected` }).end(),
});
const misnamed = await httpsServer((_, response) => response.end("reached"), api.host, ["elsewhere.test"]);
const selfSigned = await tlsServer((_, response) => response.end("reached"), ["any.test"], api.host);
afterAll(() => [misnamed, selfSigned].forEach((server) => server[Symbol.dispose]()));

const rig = sharedRig(setup);
let vault;
let session;
beforeAll(async () => {
  vault = await vaultWith(rig, [api.host], {
    ...secrets,
    IN_HEADER: { secret_value: secrets.IN_HEADER, injection_location: { header: true } },
    IN_BODY: { secret_value: secrets.IN_BODY, injection_location: { body: true } },
  });
  session = await sessionWith(rig, { vault });
});
const run = (...commands) => perform(session, ...commands);
const bearer = '-H "authorization: Bearer $KEY"';
const placeholder = expect.stringMatching(/^(Bearer )?drover_placeholder_\w+$/);

test("real curl, Python and Node use a secret that they never held, by HTTP and inside HTTPS", async () => {
  const python = `import os, sys, urllib.request as u; print(u.urlopen(u.Request(sys.argv[1], headers={"authorization": "Bearer " + os.environ["KEY"]})).read().decode(), end="")`;
  // The system's Node may be too old to follow the proxy's variables by itself.
  const node = `const { host, hostname, href } = new URL(process.argv[1]);
    http.request(process.env.https_proxy, { method: "CONNECT", path: host }).end().on("connect", (_, socket) => {
      const createConnection = () => tls.connect({ socket, host: hostname });
      https.get(href, { createConnection, headers: { authorization: "Bearer " + process.env.KEY } }, (reply) => reply.pipe(process.stdout));
    })`;
  const results = await run(
    `curl -sS ${bearer} ${api.https}/clients ${api.https}/clients ${api.http}/clients`,
    `curl -sS -p ${bearer} ${api.http}/clients`,
    `python3 -c '${python}' ${api.https}/clients`,
    `node -e '${node}' ${api.https}/clients`,
  );
  expect(results).toEqual(["ok\nok\nok\n", "ok\n", "ok\n", "ok\n"]);
  expect(api.at("/clients").map(({ headers }) => headers.authorization)).toEqual(
    Array(6).fill(`Bearer ${secrets.KEY}`),
  );
  const { agent } = await session.retrieve();
  expect(api.at("/clients")[0].headers["drover-agent"]).toBe(`agent="${agent.id}", session="${session.id}"`);
  expect((await session.facts("tool.finished"))[0].egress).toMatchObject([
    { method: "CONNECT" },
    ...Array(3).fill({ method: "GET", host: api.host, credentials: [vault.ids.KEY] }),
  ]);
});

test("a secret goes only in the places that are enabled, and is escaped as its place needs", async () => {
  const both = `-H "x-one: $IN_HEADER" -H "x-two: $IN_BODY" -H 'content-type: text/plain' -d "$IN_HEADER $IN_BODY"`;
  await run(
    `curl -sS ${both} ${api.https}/places; curl -sS -u "me:$ODD" ${api.https}/basic; curl -sS "${api.https}/in-url?$KEY"`,
    `curl -sS -d "a=$ODD&b=2" ${api.https}/form; curl -sS --json "{\\"a\\": \\"$ODD\\"}" ${api.https}/json`,
  );
  const [{ headers, body }] = api.at("/places");
  expect([headers["x-one"], headers["x-two"], ...body.split(" ")]).toEqual([
    secrets.IN_HEADER,
    placeholder,
    placeholder,
    secrets.IN_BODY,
  ]);
  expect(api.at("/basic")[0].headers.authorization).toBe(`Basic ${btoa(`me:${secrets.ODD}`)}`);
  expect(api.begun).toContainEqual(expect.stringContaining("/in-url?drover_placeholder_"));
  expect(Object.fromEntries(new URLSearchParams(api.at("/form")[0].body))).toEqual({ a: secrets.ODD, b: "2" });
  expect(JSON.parse(api.at("/json")[0].body)).toEqual({ a: secrets.ODD });
});

test("a placeholder is found across chunks, and lengths stay right however long the body", async () => {
  const filler = (bytes) => `head -c ${bytes} /dev/zero | tr -c x x`;
  const results = await run(
    `{ printf %s "\${KEY:0:9}"; sleep 0.1; printf %s "\${KEY:9}"; } | curl -sS -T - ${api.https}/chunked`,
    `{ ${filler(65_530)}; echo $KEY; ${filler(9_000_000)}; } >/tmp/long; curl -sS -T /tmp/long ${api.https}/long`,
    `for n in {1..300}; do echo $KEY; done | curl -sS -T - ${api.https}/many`,
  );
  expect(results).toEqual(["ok\n", "ok\n", expect.stringContaining("256 placeholders at most")]);
  expect(api.at("/chunked")[0].body).toBe(secrets.KEY);
  const [{ headers, body }] = api.at("/long");
  expect(body === `${"x".repeat(65_530)}${secrets.KEY}\n${"x".repeat(9_000_000)}`).toBe(true);
  expect(headers["content-length"]).toBe(`${body.length}`);
});

test("what comes back is scrubbed: headers, encoded forms, packed bodies and streams", async () => {
  const [echoed, encoded, packed, unknown, streamed] = await run(
    `curl -sSi ${bearer} -r 0-3 ${api.https}/echo | tr -d '\\r' | grep -i 'seen\\||'`,
    `curl -sS -u "me:$ODD" -d "$ODD" ${api.http}/echo; curl -sS --json "\\"$ODD\\"" ${api.https}/echo`,
    `curl -sS --compressed ${api.https}/packed/gzip; curl -sS ${api.https}/packed/br`,
    `curl -sS ${api.https}/packed/odd`,
    `curl -sSN ${api.https}/stream | { read -r line; echo $line; curl -s ${api.https}/heard; cat; }`,
  );
  expect(echoed).toBe(`x-seen: Bearer ${stars}\nBearer ${stars}|\n`);
  expect(api.at("/echo")[0].headers.range).toBeUndefined();
  expect(encoded).toMatch(/^Basic \*+\|\*+\|"\*+"$/);
  expect([packed, streamed]).toEqual([stars + stars, `first\n${stars}\n`]);
  expect(unknown).toContain("cannot be searched for secrets");
});

test("no Host header, server name, address or redirect takes a secret to another host", async () => {
  const [, port] = /:(\d+)$/.exec(api.https);
  const results = await run(
    `curl -sS ${bearer} -H 'host: ${api.host}' ${other.http}/direct ${other.https}/direct`,
    `curl -sS ${bearer} --location-trusted ${api.https}/away`,
    `curl -sSk ${bearer} --connect-to other.test:443:${api.host}:${port} https://other.test/named`,
    `curl -sS ${bearer} --request-target ${other.https}/absolute ${api.https}; curl -sS ${bearer} --request-target //${other.host}/ ${api.https}`,
  );
  expect([...other.at("/direct"), ...other.at("/redirected")].map(({ headers }) => headers.authorization)).toEqual(
    Array(3).fill(placeholder),
  );
  expect(api.at("/named")[0].headers.host).toBe(`${api.host}:${port}`);
  expect(results[3]).toMatch(/takes a path inside a tunnel.\nok\n/);
  expect(other.begun).toEqual(["/direct", "/direct", "/redirected"]);
});

test("a secret goes to no server that fails to prove its name, whatever the client accepts", async () => {
  expect(
    await run(
      `curl -sSk ${bearer} ${misnamed.url}`,
      `curl -sSk ${bearer} https://${api.host}:${selfSigned.port}`,
      `curl -s --cacert /etc/ssl/certs/ca-certificates.crt ${api.https}; sleep 0.1`,
    ),
  ).toEqual([
    expect.stringMatching(/^Drover's proxy: .*ERR_TLS_CERT_ALTNAME_INVALID/),
    expect.stringMatching(/^Drover's proxy: .*SELF_SIGNED/),
    expect.stringContaining("did not accept the proxy's certificate"),
  ]);
});

test("the proxy looks inside HTTPS only for a credential's hosts, unless the environment asks", async () => {
  const issuerAt = ({ https }) => `curl -sv ${https}/issuer 2>&1 | grep -o 'issuer: .*'`;
  const [own, real] = ["issuer: CN=Drover sandbox proxy\n", "issuer: CN=Test authority\n"];
  expect(await run(issuerAt(api), issuerAt(other))).toEqual([own, real]);
  const inspected = await sessionWith(rig, { drover: { inspect_https: true } });
  expect(await perform(inspected, issuerAt(other))).toEqual([own]);
  expect(other.at("/issuer").map(({ headers }) => headers["drover-agent"])).toEqual([
    undefined,
    expect.stringContaining(inspected.id),
  ]);
});

test("a host that the environment does not allow gets no secret, and the session is warned once", async () => {
  const own = await vaultWith(rig, [api.host], { KEY: secrets.KEY });
  const limited = await sessionWith(rig, { vault: own, hosts: [other.host] });
  const fetching = `curl -sS ${bearer} ${api.https}/unlisted`;
  expect(await perform(limited, fetching, ":")).toContainEqual(expect.stringContaining("allowed hosts"));
  await limited.turn(orders(":"));
  expect(api.begun).not.toContain("/unlisted");
  expect(ofType(await limited.history(), "session.error")).toMatchObject([
    { error: { type: "credential_host_unreachable_error", credential_id: own.ids.KEY, vault_id: own.id } },
  ]);
});

test("a rotation and a new hand reach a running session, and no secret or key is on any disk", async () => {
  const rotated = newSecret();
  const auth = { type: "environment_variable", secret_value: rotated } as const;
  await rig.client.beta.vaults.credentials.update(vault.ids.KEY, { vault_id: vault.id, auth });
  await rig.server.killHand();
  const [fetched, inside] = await run(`curl -sS ${bearer} ${api.https}/rotated`, "env; grep -rh PRIVATE /dev/shm /run");
  expect([fetched.slice(0, 3), api.at("/rotated")[0].headers.authorization]).toEqual(["ok\n", `Bearer ${rotated}`]);
  expect(inside).not.toMatch(/canary|PRIVATE/);
  const patterns = [rotated, ...Object.values(secrets)].flatMap((secret) => ["-e", secret.slice(0, 31)]);
  const search = ["-c", 'grep -rlF -D skip "$@" || true', "sh", ...patterns, rig.server.data];
  expect(execFileSync("sh", search, { encoding: "utf8" })).toBe("");
  await session.expectUsable();
});

test("a secret reaches a named host through a company's proxy, which sees only a tunnel", async () => {
  const seen = [];
  const handle = (request, response) =>
    response.end(`${seen.push([request.socket.servername, request.headers.authorization])}`);
  using named = await httpsServer(handle, "127.0.0.1", ["localhost"]);
  using tunnels = await tunnelProxy(named.port);
  const env = { ...trustTestCa, HTTPS_PROXY: tunnels.url };
  await using company = await new Rig().start({ env, config: { egress: { allow_private: ["localhost"] } } });
  const behind = await sessionWith(company, { vault: await vaultWith(company, ["localhost"], { KEY: secrets.KEY }) });
  expect(await perform(behind, `curl -sS --noproxy '' ${bearer} https://localhost/`)).toEqual(["1"]);
  expect([seen, tunnels.asked]).toEqual([[["localhost", `Bearer ${secrets.KEY}`]], ["localhost:443"]]);
});
