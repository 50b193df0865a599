import { points } from "../../src/protocol/interception.ts";

/**
 * Does what a session's purpose says, such as "after_tool-ask", to a subject that holds the word "wolf". A rewrite
 * makes that "lamb". Once the conversation has said "one more", it passes everything.
 */
export function oblige(point: string, subject: unknown, purpose: string | null | undefined) {
  const [where, action] = purpose?.split("-") ?? [];
  const text = JSON.stringify(subject);
  if (where !== point || !text.includes("wolf") || text.includes("one more")) return { action: "pass" };
  if (action === "rewrite") return { action, subject: JSON.parse(text.replaceAll("wolf", "lamb")) };
  return { action, reason: "There is a predator." };
}

export default () =>
  Object.fromEntries(
    points.map((point) => [
      point,
      (subject, { settings: { purpose } }) => {
        if (purpose === `${point}-throw`) throw new Error("out of order");
        if (purpose === `${point}-hang`) return new Promise(() => {});
        if (purpose === `${point}-scribble`) return void subject.messages[0].parts.pop();
        return oblige(point, subject, purpose);
      },
    ]),
  );
