import { expect } from "vitest";
import { delegationExtension } from "../../../src/protocol/delegation.ts";
import { steps } from "../../support/scripted/server.ts";
import { call, lastText, start, wait } from "../../threads/support.ts";
import type { Scenario } from "../scenario.ts";

const remote = (host: string) => ({ url: `http://${host}/card`, permission_policy: { type: "always_allow" } });

/** Two remote agents. `careful` ignores a repeated message, and `plain` does not. Each fails the first look at a task. */
function network() {
  const tasks = [];
  const answer = async (address: string, { body }: RequestInit = {}) => {
    const { host, origin } = new URL(address);
    if (!body) {
      const supportedInterfaces = [{ url: origin, protocolBinding: "JSONRPC", protocolVersion: "1.0" }];
      const extensions = host === "careful" ? [{ uri: delegationExtension }] : [];
      return Response.json({ name: host, supportedInterfaces, capabilities: { extensions } });
    }
    const { id, method, params } = JSON.parse(body as string);
    const reply = (result: object) => Response.json({ jsonrpc: "2.0", id, result });
    const own = tasks.filter((task) => task.host === host);
    if (method === "ListTasks") return reply({ tasks: own });
    if (method === "SendMessage") {
      const repeat = host === "careful" && own.find(({ history }) => history[0].messageId === params.message.messageId);
      const task = repeat || {
        id: `task-${tasks.length}`,
        contextId: "one",
        host,
        history: [params.message],
        looks: 0,
      };
      if (!repeat) tasks.push(task);
      return reply({ task });
    }
    const task = own.find((each) => each.id === params.id);
    if (task.looks++ === 0) return new Response(null, { status: 503 });
    const parts = [{ text: `${host} did it` }, { raw: btoa("wool"), filename: "bale" }];
    return reply({ ...task, status: { state: "TASK_STATE_COMPLETED" }, artifacts: [{ artifactId: "a", parts }] });
  };
  return Object.assign(answer, { tasks });
}

/** A lead calls one remote agent as a tool while another is its worker. */
export default {
  agent: async (save) => ({
    name: "lead",
    model: "lead",
    drover: { remote_agents: [{ name: "plain", ...remote("plain") }] },
    multiagent: {
      type: "coordinator",
      agents: [await save({ name: "careful", model: "unused", drover: { remote: remote("careful") } })],
    },
  }),
  network,
  models: {
    lead: steps({ calls: [start("careful"), call("plain", { message: "work" }), wait] }, { text: "all done" }),
  },
  turns: ["go"],
  verify({ facts, network: { tasks }, requests, state }) {
    const timesDone = (name: string) => tasks.filter(({ host }) => host === name).length;
    const { result } = facts("tool.finished", "lead").find(({ runner }) => runner === "a2a");
    // Only a crash between the entry and the request leaves in doubt what `plain` was given.
    expect([timesDone("careful"), timesDone("plain")]).toEqual([1, result.is_error ? 0 : 1]);
    expect(result.content[0].text).toMatch(result.is_error ? "the answer to its message was lost" : "plain did it");
    expect(lastText(requests.lead.at(-1))).toContain("careful did it");
    expect(state.artifacts).toHaveLength(tasks.length);
    expect(state.lastStop).toEqual({ reason: "end_turn" });
  },
} satisfies Scenario;
