import { appendRecords } from "../../store/audit.ts";
import type { Services } from "../route.ts";

/** A request that has been answered. */
export interface Answered {
  readonly tenant: string;
  readonly actor: string;
  readonly method: string;
  /** The route's pattern. */
  readonly path: string;
  readonly params: Readonly<Record<string, string>>;
  readonly status: number;
  /** The id of what the reply tells of. */
  readonly id?: string;
  readonly now: number;
}

/** Routes that change nothing worth a record, or whose change has a record of its own in the same transaction or log. */
const spokenFor = /\/(events|heartbeat|ack)$|^\/drover\/v1\/(blocks|erasures)\b/;

/** Any other text in a path, such as a blackboard's key, is the caller's own. */
const ownId = /^[a-z]{2,8}_([A-Za-z0-9]{24}|starter)$/;

/** Adds a request to the audit trail, if it is a change, a change that was refused, or anything that was forbidden. */
export async function auditRequest({ store }: Services, answered: Answered): Promise<void> {
  const { tenant, actor, method, path, params, status, id, now } = answered;
  const isRefused = status >= 400;
  if (status >= 500 || (status !== 403 && method === "GET") || (!isRefused && spokenFor.test(path))) return;
  const ids = [...Object.values(params), id ?? ""].filter((text) => ownId.test(text));
  const among = (prefix: string) => ids.find((each) => each.startsWith(prefix));
  await store.transaction((tx) =>
    appendRecords(tx, tenant, [
      {
        type: isRefused ? "api.refused" : "api.changed",
        at: now,
        actor,
        agent_id: among("agent_"),
        session_id: among("sesn_"),
        subject: ids.at(-1),
        outcome: `${status}`,
        detail: { route: `${method} ${path}` },
      },
    ]),
  );
}
