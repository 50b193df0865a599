import { limits } from "../../protocol/limits.ts";
import { appendRecords } from "../../store/audit/trail.ts";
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
const spokenFor = /\/(events|heartbeat|ack)$|^\/a2a\/|^\/mcp$|^\/drover\/v1\/(apply|imports|blocks|erasures)\b/;

/** Any other text in a path, such as a blackboard's key, is the caller's own. */
const ownId = /^[a-z]{2,8}_([A-Za-z0-9]{24}|starter)$/;

/** A change, a change that was refused, or anything that was forbidden. A forwarded port can change what is behind it. */
function isRecorded({ method, path, status }: Answered): boolean {
  if (status === 403) return true;
  if (status >= 500 || (method === "GET" && !path.includes("/ports/"))) return false;
  return status >= 400 || !spokenFor.test(path);
}

/** What the operator has done to a tenant is in that tenant's trail. */
function trailOf({ tenant, path, params, status, id }: Answered): string {
  return status < 400 && path.startsWith("/drover/v1/tenants") ? (params.tenant ?? id ?? tenant) : tenant;
}

/** The keys whose 429 has been recorded lately. A flood of them must not become a flood of writes. */
const turnedAway = new Set<string>();

function isRepeat({ status, tenant, actor }: Answered): boolean {
  if (status !== 429) return false;
  const key = `${tenant} ${actor}`;
  if (turnedAway.has(key)) return true;
  turnedAway.add(key);
  setTimeout(() => turnedAway.delete(key), limits.refusalAuditEveryMs).unref();
  return false;
}

export async function auditRequest({ store }: Services, answered: Answered): Promise<void> {
  if (!isRecorded(answered) || isRepeat(answered)) return;
  const { actor, method, path, params, status, id, now } = answered;
  const ids = [...Object.values(params), id ?? ""].filter((text) => ownId.test(text));
  const among = (prefix: string) => ids.find((each) => each.startsWith(prefix));
  await store.transaction((tx) =>
    appendRecords(tx, trailOf(answered), [
      {
        type: status >= 400 ? "api.refused" : "api.changed",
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
