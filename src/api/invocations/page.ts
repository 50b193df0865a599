import { z } from "zod";
import { type InvocationFilter, listInvocations } from "../../store/invocations/invocations.ts";
import type { Reader } from "../../store/store.ts";
import { cursor, encodeCursor, id } from "../query.ts";

export const invocationCursor = cursor({ updated_at: z.int(), id });

/** The one whose state changed last comes first. */
export async function pageOfInvocations(
  reader: Reader,
  tenant: string,
  filter: InvocationFilter,
  { limit, after }: { limit: number; after: z.infer<typeof invocationCursor> },
) {
  const found = await listInvocations(reader, tenant, filter, { limit: limit + 1, after });
  const last = found.length > limit ? found[limit - 1]?.invocation : undefined;
  const next_page = last ? encodeCursor({ updated_at: Date.parse(last.updated_at), id: last.id }) : null;
  return { views: found.slice(0, limit), next_page };
}
