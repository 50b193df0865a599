import type { Fact } from "../../protocol/entries.ts";
import type { EarlierAnswer } from "../../protocol/events.ts";
import type { SessionRef } from "../../protocol/ids.ts";
import { type Answer, answeredId } from "../../protocol/inputs.ts";
import { keyNames } from "../../store/identity/keys.ts";
import type { WaitingItem } from "../../store/inbox.ts";
import { readLog } from "../../store/log.ts";
import type { Reader } from "../../store/store.ts";

/** What made an answer come too late. Someone whose denial lost to a teammate's approval must be told so. */
export async function earlierAnswer(
  reader: Reader,
  session: SessionRef,
  waiting: readonly Pick<WaitingItem, "actor" | "change">[],
  late: Answer,
): Promise<EarlierAnswer> {
  async function* candidates(): AsyncGenerator<{ actor: string; fact: Fact }> {
    for (const { actor, change } of waiting) yield { actor, fact: change };
    yield* readLog(reader, session, { order: "desc", type: late.type });
  }
  const answersTheSame = (fact: Fact): fact is Answer =>
    fact.type === late.type && answeredId(fact) === answeredId(late);

  for await (const { actor, fact } of candidates()) {
    if (!answersTheSame(fact)) continue;
    const names = await keyNames(reader, session.tenant, [actor]);
    const outcome = fact.type === "user.tool_confirmation" ? fact.result : "answered";
    return { outcome, key_id: actor, key_name: names[actor] ?? null };
  }
  return { outcome: "closed", key_id: null, key_name: null };
}
