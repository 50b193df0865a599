import type { Scope } from "../../protocol/identity.ts";
import type { Answer, Input } from "../../protocol/inputs.ts";
import type { Caller } from "../../store/identity/keys.ts";
import type { LoggedCall } from "../managed/calls.ts";
import { requireScope } from "./reach.ts";

/** The scopes that each let a key send this event. A refusal names the first. */
function sendersOf(input: Input, calls: ReadonlyMap<string, LoggedCall>): [Scope, ...Scope[]] {
  switch (input.type) {
    case "user.tool_confirmation":
      return ["sessions:approve"];
    case "user.interrupt":
      return ["sessions:write", "sessions:approve"];
    case "user.tool_result":
      return ["sessions:write", "work:queue", "work:session"];
    case "user.custom_tool_result":
      // An answer to a question is taken as a person's word, which a worker's is not.
      return calls.get(input.custom_tool_use_id)?.is_question
        ? ["sessions:write", "sessions:approve"]
        : ["sessions:write", "work:queue", "work:session"];
    case "user.message":
    case "user.define_outcome":
    case "system.message":
      return ["sessions:write"];
  }
}

/** Whether it answers something in the inbox of approvals. */
export function isFromPerson(answer: Answer, calls: ReadonlyMap<string, LoggedCall>): boolean {
  return sendersOf(answer, calls).includes("sessions:approve");
}

export function requireMaySend(caller: Caller, input: Input, calls: ReadonlyMap<string, LoggedCall>): void {
  const [usual, ...others] = sendersOf(input, calls);
  if (!others.some((scope) => caller.scopes.includes(scope))) requireScope(caller, usual, `Sending this ${input.type}`);
}
