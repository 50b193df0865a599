import { beforeAll, describe, expect, test } from "vitest";
import { type Holder, newTenant } from "../identity/support.ts";
import { until } from "../support/processes.ts";
import { customTool, sharedRig, userMessage } from "../support/rig.ts";
import { steps } from "../support/scripted/server.ts";

const rig = sharedRig();
let owner: Holder;
beforeAll(async () => {
  owner = await newTenant(rig, "owner");
});

const call = (name, input = {}) => ({ name, input });
const confirmation = (tool_use_id, result = "allow") => ({ type: "user.tool_confirmation", tool_use_id, result });
const send = (session, ...events) => owner.post(`/v1/sessions/${session}/events`, { events });
const inbox = async (session) => (await owner.get(`/drover/v1/approvals?session_id=${session}`)).data;
const summary = async (session) =>
  (await owner.get(`/drover/v1/sessions?include_archived=true&search=${session}`)).data[0];
const reaches = (session, activity) => until(async () => (await summary(session)).drover.activity === activity);

async function started(script, agentTerms, activity, more = {}, holder = owner) {
  const agent = await holder.agent(script, agentTerms);
  const { id } = await holder.session({ agent, initial_events: [userMessage("go")], ...more });
  await until(async () => (await holder.get(`/v1/sessions/${id}`)).drover.activity === activity);
  return { agent, id };
}

describe("the inbox of approvals", () => {
  test("lists each call with all that its approver needs, until it is answered or interrupted", async () => {
    const tools = [customTool("post", { permission_policy: { type: "always_ask" } })];
    const script = steps({ calls: [call("post", { text: "one" }), call("post", { text: "two" })] });
    const { agent, id } = await started(script, { name: "Publisher", tools }, "waiting", { title: "Launch" });
    const [first, second] = await inbox(id);
    expect(first).toMatchObject({
      kind: "call",
      session: { id, title: "Launch" },
      agent: { id: agent, name: "Publisher" },
      tool: "post",
      input: { text: "one" },
      rule: "always_ask",
      marks: [],
      expires_at: null,
    });
    expect((await summary(id)).approvals).toEqual(
      [first, second].map((each) => ({ id: each.id, kind: "call", tool: "post" })),
    );

    await send(id, confirmation(first.id));
    expect(await inbox(id)).toEqual([second]);
    await send(id, { type: "user.interrupt" });
    expect(await inbox(id)).toEqual([]);
    await reaches(id, "idle");
  });
});
