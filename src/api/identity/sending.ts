import type { SessionAgent } from "../../protocol/agent.ts";
import type { Scope } from "../../protocol/identity.ts";
import type { Answer, Input } from "../../protocol/inputs.ts";
import type { Caller } from "../../store/keys.ts";
import type { LoggedCall } from "../managed/calls.ts";
import { requireScope } from "./reach.ts";

/** The scopes that each let a key send this event. A refusal names the first. */
function sendersOf(agent: SessionAgent, input: Input, calls: ReadonlyMap<string, LoggedCall>): [Scope, ...Scope[]] {
  switch (input.type) {
    case "user.tool_confirmation":
      return ["sessions:approve"];
    case "user.interrupt":
      return ["sessions:write", "sessions:approve"];
    case "user.tool_result":
      return ["sessions:write", "work:queue", "work:session"];
    case "user.custom_tool_result":
      // An answer to a question is taken as a person's word, which a worker's is not.
      return isQuestion(agent, calls.get(input.custom_tool_use_id))
        ? ["sessions:write", "sessions:approve"]
        : ["sessions:write", "work:queue", "work:session"];
    case "user.message":
    case "system.message":
      return ["sessions:write"];
  }
}

/** A custom tool may have the same name, and then has it alone. */
function isQuestion({ tools }: SessionAgent, call: LoggedCall | undefined): boolean {
  return call?.name === "ask_user" && !tools.some((tool) => tool.type === "custom" && tool.name === call.name);
}

/** Whether it answers something in the inbox of approvals. */
export function isFromPerson(agent: SessionAgent, answer: Answer, calls: ReadonlyMap<string, LoggedCall>): boolean {
  return sendersOf(agent, answer, calls).includes("sessions:approve");
}

export function requireMaySend(
  caller: Caller,
  agent: SessionAgent,
  input: Input,
  calls: ReadonlyMap<string, LoggedCall>,
): void {
  const [usual, ...others] = sendersOf(agent, input, calls);
  if (!others.some((scope) => caller.scopes.includes(scope))) requireScope(caller, usual, `Sending this ${input.type}`);
}
