import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import type { DroverClient, StreamEvent } from "../../src/client/index.ts";
import { bash, call, type Outside, ordering } from "./outside.ts";
import { message, type Worker } from "./worker.ts";

const toolset = { type: "agent_toolset_20260401" } as const;
const allowed = { permission_policy: { type: "always_allow" } } as const;

const plan = `
  const names = ["a", "b"].map((name) => tools.bash({ command: "echo " + name + " | tee -a names" }));
  sleep(1000);
  return agent({ name: "reader", system: "Read.", tools: "all" }, input.text) + names.length;`;

function idOf(events: StreamEvent[], type: StreamEvent["type"]): string {
  const event = events.find((each) => each.type === type);
  if (event && "id" in event) return event.id;
  throw new Error(`No ${type} came, only ${events.map((each) => each.type).join(", ")}.`);
}

/** Makes what the jobs share. Each job is one kind of work, in sessions of its own, but for `resident`. */
export async function prepareJobs(client: DroverClient, { url, model }: Outside) {
  const agentWith = async (more: object) =>
    (await client.post("/v1/agents", { body: { name: "soak", model, tools: [toolset], ...more } })).id;
  const plain = await agentWith({});
  const asking = await agentWith({
    tools: [{ ...toolset, default_config: { permission_policy: { type: "always_ask" } } }],
  });
  const remote = await agentWith({
    mcp_servers: [{ type: "url", name: "site", url: `${url}/mcp` }],
    tools: [{ type: "mcp_toolset", mcp_server_name: "site", default_config: allowed }],
    drover: {
      http_tools: [{ name: "api", description: "An API.", url, input_schema: { type: "object" }, ...allowed }],
    },
  });
  const lead = await agentWith({ name: "lead", multiagent: { type: "coordinator", agents: [plain] } });
  const planned = await agentWith({ multiagent: { type: "multiagent_20261001" }, drover: { workflow: plan } });

  const { id: environment_id } = await client.post("/v1/environments", {
    body: { name: "soak", config: { type: "cloud", networking: { type: "limited", allowed_hosts: ["127.0.0.1"] } } },
  });
  const { id: store } = await client.post("/v1/memory_stores", { body: { name: "notes" } });
  const { id: vault } = await client.post("/v1/vaults", { body: { display_name: "soak" } });
  const networking = { type: "limited" as const, allowed_hosts: ["127.0.0.1"] };
  await client.post("/v1/vaults/:vault/credentials", {
    params: { vault },
    body: { auth: { type: "environment_variable", secret_name: "TOKEN", secret_value: "made-up-secret", networking } },
  });
  await client.post("/drover/v1/webhook_endpoints", { body: { url: `${url}/hook` } });
  const { id: resident } = await client.post("/v1/sessions", { body: { agent: plain, environment_id } });
  const start = (worker: Worker, agent = plain, more = {}) => worker.start({ agent, environment_id, ...more });

  const jobs: Record<string, (worker: Worker) => Promise<unknown>> = {
    // What leaks with each call, and is freed with its session or sandbox, shows only in one that stays.
    resident: (worker) =>
      worker.turn(
        resident,
        bash("date > now; sleep 0.1 &"),
        call("read", { file_path: "now" }),
        bash(`curl -fsS --noproxy '' ${url}`),
      ),

    async commands(worker) {
      const calls = [
        "head -c 300000 /dev/urandom > data; export A=1",
        "seq 20000",
        "sleep 600 &",
        "sleep 1; mv data b",
      ];
      await worker.turn(await start(worker), ...calls.map(bash));
    },

    async "file tools"(worker) {
      await worker.turn(
        await start(worker),
        call("write", { file_path: "src/a.txt", content: "one\ntwo\n" }),
        call("edit", { file_path: "src/a.txt", old_string: "two", new_string: "three" }),
        call("grep", { pattern: "three" }),
        call("glob", { pattern: "**/*.txt" }),
      );
    },

    async "fork and rewind"(worker) {
      const session = await start(worker);
      const first = await worker.turn(session, bash("echo one > a"));
      await worker.turn(session, bash("rm a"));
      const request = { params: { session }, body: { event_id: idOf(first, "agent.message") } };
      const fork = await worker.ask((terms) =>
        client.post("/drover/v1/sessions/:session/fork", { ...terms, ...request }),
      );
      worker.sessions.push(fork.id);
      await worker.ask((terms) => client.post("/drover/v1/sessions/:session/rewind", { ...terms, ...request }));
      for (const each of [session, fork.id]) await worker.turn(each, bash("cat a"));
    },

    async interrupt(worker) {
      const session = await start(worker);
      await worker.exchange(session, message(ordering(bash("sleep 600"))), "agent.tool_use");
      await setTimeout(500);
      await worker.exchange(session, { type: "user.interrupt" }, "user.interrupt");
      await worker.ask((terms) => settled(session, terms));
      await worker.turn(session, bash("true"));
    },

    async approval(worker) {
      const session = await start(worker, asking);
      const tool_use_id = idOf(await worker.exchange(session, message(ordering(bash("date > a")))), "agent.tool_use");
      await worker.finish(session, { type: "user.tool_confirmation", tool_use_id, result: "allow" });
    },

    async "HTTP and MCP tools"(worker) {
      await worker.turn(await start(worker, remote), call("api", { a: 1 }), call("mcp__site__ping"), call("api"));
    },

    async egress(worker) {
      const curl = (flags: string) => bash(`curl -fsS --noproxy '' ${flags} ${url}`);
      const session = await start(worker, plain, { vault_ids: [vault] });
      await worker.turn(session, curl("-d body"), curl("--proxytunnel"));
    },

    async threads(worker) {
      const member = (name: string) =>
        call("create_agent", { agent: "soak", message: ordering(bash(`date > ${name}`)) });
      await worker.turn(await start(worker, lead), member("a"), member("b"), call("wait_for_agents"));
    },

    async workflow(worker) {
      // A plan that does not catch a killed command's error ends with it, and its session then only stops.
      await worker.exchange(await start(worker, planned), message(ordering(bash("cat names"))));
    },

    async memory(worker) {
      const session = await start(worker, plain, { resources: [{ type: "memory_store", memory_store_id: store }] });
      await worker.turn(session, bash("date > /mnt/memory/notes/today.md"));
      const request = { params: { store }, query: { query: "today" } };
      await worker.ask(() => client.get("/drover/v1/memory_stores/:store/search", request));
    },

    async upload(worker) {
      const body = new FormData();
      body.append("file", new File(["0123456789".repeat(20_000)], "digits.txt"));
      const { id: file } = await worker.ask((terms) => client.post("/v1/files", { ...terms, body }));
      const session = await start(worker, plain, { resources: [{ type: "file", file_id: file }] });
      await worker.turn(session, bash("cat /mnt/session/uploads/* > /mnt/session/outputs/copy.txt"));
      await worker.ask((terms) => client.delete("/v1/files/:file", { ...terms, params: { file } }));
    },

    async "dropped streams"(worker) {
      const session = await start(worker);
      const readers = [50, 200, 400, 800].map(async (ms) => {
        const signal = AbortSignal.timeout(ms);
        // Never read, and cut off at whatever point it has reached.
        await client.follow(session, { signal, after: 0, previews: ["agent.message"] }).catch(() => {});
        if (!signal.aborted) await once(signal, "abort");
      });
      await Promise.all([...readers, worker.turn(session, call("glob", { pattern: "*" }))]);
    },
  };

  async function settled(session: string, terms: object): Promise<void> {
    while ((await client.get("/v1/sessions/:session", { ...terms, params: { session } })).status !== "idle")
      await setTimeout(100);
  }

  return { jobs, resident };
}
