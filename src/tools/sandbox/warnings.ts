import type { SessionRef } from "../../protocol/ids.ts";
import { readLog } from "../../store/log.ts";
import type { Reader } from "../../store/store.ts";
import type { Aside } from "../source.ts";

/** Lets a session be warned of each credential once. A brain reads the log for that only if there is a warning to give. */
export function warningOnce(reader: Reader) {
  const known = new WeakMap<SessionRef, Promise<Set<string>>>();

  async function warnedOf(session: SessionRef): Promise<Set<string>> {
    const ids = new Set<string>();
    for await (const { fact } of readLog(reader, session, { type: "session.warned" }))
      if (fact.type === "session.warned" && "credential_id" in fact.warning) ids.add(fact.warning.credential_id);
    return ids;
  }

  return async (session: SessionRef, asides: readonly Aside[]): Promise<Aside[]> => {
    const reading = known.get(session) ?? warnedOf(session);
    known.set(session, reading);
    const warned = await reading.catch((error: unknown) => {
      known.delete(session);
      throw error;
    });
    return asides.filter((aside) => {
      if (aside.type !== "session.warned" || !("credential_id" in aside.warning)) return true;
      const { credential_id } = aside.warning;
      return !warned.has(credential_id) && warned.add(credential_id);
    });
  };
}
