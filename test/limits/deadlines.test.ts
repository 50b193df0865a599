import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout } from "node:timers/promises";
import { afterAll, describe, expect, test } from "vitest";
import { limits } from "../../src/protocol/limits.ts";
import { published } from "../a2a/support.ts";
import { finishing, peer, shear, withPeer } from "../delegation/peer.ts";
import { httpTool } from "../gateway/support.ts";
import { starting } from "../identity/support.ts";
import { Clock } from "../support/clock.ts";
import { bashServer, errorsOf, mcpTool, mockMcp, runningServer, usingServers } from "../support/mcp.ts";
import { until } from "../support/processes.ts";
import { ofType, Rig, sharedRig, textOf, userMessage } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import type { Json } from "../support/scripted/shapes.ts";
import { openLoopback, site } from "../support/site.ts";
import { call } from "../threads/support.ts";
import { oauth } from "../vault/support.ts";
import { Api, astral, calling, costly, deadline, edge, named, ofBytes, slow, succeeding } from "./support.ts";

/** Deadlines at their real lengths, side by side, and what needs a server that is set up for it. All are slow. */

/** Its answer is what the last message spells out. */
const hook = await site(async (response, { body }) => {
  const { content } = JSON.parse(body).subject;
  const { waitMs = 0, bytes, reasonChars } = Object.fromEntries(new URLSearchParams(content[0].text));
  await setTimeout(Number(waitMs));
  const ruling = reasonChars
    ? { action: "block", reason: astral(Number(reasonChars)) }
    : { action: "rewrite", subject: { content: [{ type: "text", text: `${content[0].text}!` }] } };
  const rest = Number(bytes ?? 0) && Number(bytes) - JSON.stringify({ ...ruling, pad: "" }).length;
  response.end(JSON.stringify({ ...ruling, pad: ofBytes(rest) }));
});
afterAll(() => hook[Symbol.dispose]());

const hooks = named(4);
const added = (name: string, more = {}) => ({ name, url: hook.url, points: ["user_input"], default: false, ...more });
const rig = sharedRig((base_url) => ({
  config: {
    ...openLoopback,
    interceptors: {
      added: [added("usual"), ...hooks.map((name) => added(name, { timeout_ms: limits.interceptorMsMax }))],
    },
    models: { narrow: { provider: "anthropic", id: "narrow", base_url, max_concurrency: 1 } },
  },
}));
const api = new Api(rig);
const hooked = (...names: string[]) =>
  rig.session(steps(), {
    agent: { tools: [], drover: { interceptors: Object.fromEntries(names.map((name) => [name, true])) } },
  });

const after = (waitMs: number, body: object) =>
  site((response) => setTimeout(waitMs).then(() => response.end(JSON.stringify(body))));
const answeringAfter = (waitMs: number) => () => setTimeout(waitMs, { text: "done" });
const posting = (url: string, rules = {}) => ({
  agent: { drover: { http_tools: [httpTool("post", url, { permission_policy: { type: "always_allow" }, rules })] } },
});

describe("deadlines", () => {
  deadline(
    "commandMs",
    /awake/,
    /timed out after 295000 ms/,
    async (waitMs) => (await calling(rig, [bash(`sleep ${waitMs / 1000}; echo awake`)])).last,
  );
  deadline("invocationWaitMs", /completed/, /working/, async (waitMs) => {
    const path = `/drover/v1/agents/${await api.holder.agent(answeringAfter(waitMs))}`;
    const instance = new Api(rig, await api.post(`${path}/deploy`, { warm: 0 }));
    return (await instance.post(`${path}/invoke`, { message: "go" })).state;
  });
  deadline("remoteCallMs", /sheep/, /ran past 120000 ms/, async (waitMs) => {
    using server = await after(waitMs, ["sheep"]);
    return (await calling(rig, [call("post")], posting(server.url))).last;
  });
  deadline("stdioStartMs", /mcp__it__count/, /could not be listed.*in time/, async (waitMs) => {
    const server = { ...bashServer, args: ["-c", `sleep ${waitMs / 1000}; ${bashServer.args[1]}`] };
    return (await calling(rig, [call("tool_search", { query: "count" })], { agent: runningServer(server) })).last;
  });
  deadline("peerQuietMs", /^\[0,"completed"\]$/, /^\[[1-9],"completed"\]$/, async (waitMs) => {
    using made = await peer(async (work) => {
      work.status("WORKING");
      await setTimeout(waitMs);
      finishing("done")(work);
    });
    const { session, last } = await succeeding(rig, [shear()], withPeer(made));
    return [(await session.facts("delegation.parked")).length, JSON.parse(last).state];
  });
  deadline("keepAliveMs", /open/, /closed/, async (waitMs) => {
    const socket = connect(Number(new URL(rig.server.url).port), "127.0.0.1");
    socket.write("GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n");
    await once(socket, "data");
    return Promise.race([once(socket, "close").then(() => "closed"), setTimeout(waitMs, "open")]).finally(() =>
      socket.destroy(),
    );
  });
  deadline("fileToolMs", /sheep/, /took too long/, async (waitMs) => {
    const writing = bash(`mkfifo a; { sleep ${waitMs / 1000}; echo sheep >a; } >/dev/null 2>&1 &`);
    return (await calling(rig, [writing, call("grep", { pattern: "sheep", path: "a" })])).last;
  });
  test("endpointQueueMs: the try fails, and the next has its turn", { ...costly, concurrent: true }, async () => {
    rig.model.add(
      (_, { length }) => setTimeout(length === 0 ? limits.endpointQueueMs + 10_000 : 0, { text: "done" }),
      "narrow",
    );
    const sessions = await Promise.all(named(2).map(() => rig.session(steps(), { agent: { model: "narrow" } })));
    const events = (await Promise.all(sessions.map((session) => session.turn()))).flat();
    expect(errorsOf(events)).toMatchObject([{ message: expect.stringContaining("waited 60000 ms") }]);
    expect(ofType(events, "agent.message")).toHaveLength(2);
  });
  deadline("mcpSilentWaitMs", /completed/, /working/, async (waitMs) => {
    const caller = await published(api.holder, answeringAfter(waitMs));
    const params = { name: caller.agent, arguments: { message: "go" } };
    const headers = { "content-type": "application/json", accept: "application/json, text/event-stream" };
    return (
      await caller.holder.fetch("POST", "/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params }, headers)
    ).text();
  });
  deadline("mcpListMs", /^\[\]$/, /mcp_connection_failed_error/, async (waitMs) => {
    using mock = await mockMcp({ tools: [mcpTool("a")] });
    using server = await site(async (response, { method, headers, body }) => {
      if (body.includes("tools/list")) await setTimeout(waitMs);
      const own = Object.entries(headers).filter(([name]) => /^(accept|content-type|mcp-.*)$/.test(name));
      const reply = await fetch(mock.url, { method, headers: own as Json, body: body || undefined }).catch(
        ({ cause }) => new Response(null, { status: 502, statusText: String(cause) }),
      );
      response.writeHead(reply.status, reply.statusText, Object.fromEntries(reply.headers)).end(await reply.text());
    });
    return errorsOf((await calling(rig, [], { agent: usingServers({ it: server.url }) })).events);
  });
  deadline("peerRequestMs", /^\[\]$/, /time/, async (waitMs) => {
    using made = await peer((work) => setTimeout(100, work.status("WORKING")).then(() => finishing("done")(work)), {
      capabilities: {},
    });
    made.meddle = ({ body }, response) => {
      if (body?.method !== "GetTask" || made.methods().filter((method) => method === "GetTask").length > 1)
        return false;
      const result = { id: body.params.id, contextId: "a", status: { state: "TASK_STATE_WORKING" } };
      return setTimeout(waitMs).then(() => response.json({ jsonrpc: "2.0", id: body.id, result }));
    };
    const { session } = await succeeding(rig, [shear()], withPeer(made));
    return (await session.facts("delegation.parked")).map(({ problem }) => problem);
  });
  deadline("workerSeenMs", /^1$/, /^0$/, async (waitMs) => {
    const environment = await api.holder.selfHosted();
    const worker = await api.holder.environmentKey(environment);
    await worker.ok("GET", `/v1/environments/${environment}/work/poll`, undefined, { "anthropic-worker-id": "a" });
    await setTimeout(waitMs);
    return (await worker.get(`/v1/environments/${environment}/work/stats`)).workers_polling;
  });
  deadline("workReclaimMs", /^null$/, /"work"/, async (waitMs) => {
    const environment_id = await api.holder.selfHosted();
    const worker = await api.holder.environmentKey(environment_id);
    await api.post("/v1/sessions", starting({ environment_id }));
    const poll = () => worker.get(`/v1/environments/${environment_id}/work/poll`);
    await poll();
    await setTimeout(waitMs);
    return poll();
  });
  deadline("streamPingMs", /silent/, /: ping/, async (waitMs) => {
    const { body } = await api.fetch("GET", `/v1/sessions/${(await api.holder.session()).id}/events/stream`);
    const pinged = async () => {
      for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) if (text.includes("ping")) return text;
    };
    return Promise.race([pinged(), setTimeout(waitMs, "silent")]);
  });

  async function validation(path: string, waitMs: number): Promise<Json> {
    using server = await site(async (response, { url }, { length }) => {
      if (url === path && (path === "/token" || length === 0)) await setTimeout(waitMs);
      if (url === "/token") response.end(JSON.stringify({ access_token: "a new token" }));
      else response.writeHead(path === "/token" ? 401 : 403).end();
    });
    const credentials = `/v1/vaults/${(await api.post("/v1/vaults", { display_name: "a" })).id}/credentials`;
    const { id } = await api.post(credentials, { auth: oauth(`${server.url}/mcp`) });
    return await api.post(`${credentials}/${id}/mcp_oauth_validate`);
  }
  deadline("refreshMs", /succeeded/, /connect_error/, async (waitMs) => (await validation("/token", waitMs)).refresh);
  deadline("credentialProbeMs", /invalid/, /unknown/, async (waitMs) => (await validation("/mcp", waitMs)).status);
  deadline("webhookAttemptMs", /"error":null/, /no answer came within 15 s/, async (waitMs) => {
    using server = await after(waitMs, {});
    const { id } = await api.post("/drover/v1/webhook_endpoints", { url: server.url, event_types: ["vault.deleted"] });
    const path = `/drover/v1/webhook_endpoints/${id}`;
    await api.post(`${path}/ping`);
    await setTimeout(Math.min(waitMs, limits.webhookAttemptMs));
    return await until(async () => (await api.get(`${path}/deliveries`)).data[0].attempts[0]);
  });
  deadline("checkMs", /pass/, /failed its check.*time/, async (waitMs) => {
    using server = await after(waitMs, { action: "pass" });
    return (await calling(rig, [call("post")], posting(server.url, { check: { url: server.url } }))).last;
  });
  deadline("cardMs", /completed/, /its card cannot be read.*time/, async (waitMs) => {
    using made = await peer(finishing("done"));
    made.meddle = ({ method }, response) => method === "GET" && setTimeout(waitMs).then(() => response.json(made.card));
    return (await calling(rig, [shear()], withPeer(made))).last;
  });
  deadline("interceptorMs", /waitMs=[\d.]+!/, /usual took too long/, async (waitMs) =>
    (await hooked("usual")).send(userMessage(`waitMs=${waitMs}`)),
  );
});

describe("interceptors", () => {
  const sent = async (text: string) =>
    (await hooked("n0")).send(userMessage(text)).then(([event]) => textOf(event), String);

  edge(
    "interceptorReasonCharsMax",
    "of a block",
    async (size, isPast) => {
      expect(await sent(`reasonChars=${size}`)).toContain(isPast ? `${astral(size - 1)}…` : astral(size));
    },
    slow,
  );
  edge(
    "interceptorAnswerBytesMax",
    "of a hook",
    async (size, isPast) => {
      expect(await sent(`bytes=${size}`)).toMatch(isPast ? /n0 failed/ : /^bytes=\d+!$/);
      expect(rig.server.output.includes("ran past 67108864 bytes")).toBe(isPast);
    },
    slow,
  );
  test("eventsPerSendMax: with a record from each of four interceptors", costly, async () => {
    const session = await hooked(...hooks);
    const texts = named(limits.eventsPerSendMax);
    const events = await session.exchange(texts.map(userMessage));
    expect(ofType(events, "user.message").map(textOf)).toEqual(texts.map((text) => `${text}!!!!`));
  });
});

test(
  "idempotencyMs, signInLinkMs, signInMs, webhookOverlapMs, workLeaseSeconds: a minute before each ends, and after",
  costly,
  async () => {
    await using own = new Rig();
    const clock = new Clock(own.server);
    const admin = new Api(await own.start({ config: openLoopback }));
    const began = Date.now();

    const repeated = async () => (await admin.post("/v1/vaults", { display_name: "a" }, { "idempotency-key": "a" })).id;
    const first = await repeated();
    const codes = await Promise.all(
      named(2).map(async () => /[\w-]+$/.exec((await admin.post("/drover/v1/sign_in_links")).url)?.[0]),
    );
    const signIn = await admin.fetch("POST", "/drover/v1/sign_in");
    const cookie = signIn.headers.getSetCookie()[0].split(";")[0];
    const signedIn = { "x-api-key": "", cookie, "drover-csrf-token": ((await signIn.json()) as Json).csrf_token };
    using receiver = await site((response) => response.end());
    const endpoint = `/drover/v1/webhook_endpoints/${(await admin.post("/drover/v1/webhook_endpoints", { url: receiver.url, event_types: ["vault.deleted"] })).id}`;
    await admin.post(`${endpoint}/rotate_secret`);
    const environment_id = await admin.holder.selfHosted();
    await admin.post("/v1/sessions", starting({ environment_id }));
    const worker = await admin.holder.environmentKey(environment_id);
    const work = `/v1/environments/${environment_id}/work/${(await worker.get(`/v1/environments/${environment_id}/work/poll`)).id}`;
    await worker.post(`${work}/ack`);

    const holds: [name: string, ms: number, isHolding: () => Promise<boolean>][] = [
      ["lease", limits.workLeaseSeconds * 1000, async () => (await admin.get(work)).state !== "stopped"],
      [
        "link",
        limits.signInLinkMs,
        async () => (await new Api(own, { secret: codes.pop() }).holder.tries("POST", "/drover/v1/sign_in")) === "200",
      ],
      [
        "overlap",
        limits.webhookOverlapMs,
        async () => {
          await admin.post(`${endpoint}/ping`);
          return (await until(() => receiver.visits.pop())).headers["webhook-signature"]?.includes(" ") ?? false;
        },
      ],
      ["reply", limits.idempotencyMs, async () => (await repeated()) === first],
      [
        "sign-in",
        limits.signInMs,
        async () => (await admin.holder.tries("GET", "/drover/v1/caller", undefined, signedIn)) === "200",
      ],
    ];
    for (const [ms, due] of Map.groupBy(holds, ([, length]) => length)) {
      for (const isPast of [false, true]) {
        await clock.set(new Date(began + ms + (isPast ? 60_000 : -60_000)).toISOString());
        // The collector runs at a start.
        if (ms === limits.idempotencyMs) await own.server.restart("SIGTERM");
        for (const [name, , isHolding] of due)
          await expect.poll(isHolding, { message: name, timeout: 30_000 }).toBe(!isPast);
      }
    }
  },
);
