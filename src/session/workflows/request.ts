import type { ThreadState } from "../state.ts";
import type { Request } from "./state.ts";
import { inputOf } from "./values.ts";

/** The message that opened the turn, or else the oldest mail. */
export function requestOf({ turn, history, mailbox: [mail] }: ThreadState): Request | undefined {
  const message = turn.owed ? history.findLast((item) => item.type === "message") : undefined;
  if (message?.type === "message")
    return { input: inputOf(message.content), exposure: { marks: message.fence?.marks ?? [], private: [] } };
  return mail && { input: inputOf([{ type: "text", text: mail.text }]), exposure: mail.exposure, takes_mail: true };
}
