import { z } from "zod";
import { auditTypes, head } from "../../protocol/audit.ts";
import { endUser } from "../../protocol/fields.ts";
import { limits } from "../../protocol/limits.ts";
import { catchUp } from "../../store/audit/catch-up.ts";
import { type AuditFilter, type FoundRow, findHead, listRows, readTrail, toRecord } from "../../store/audit/trail.ts";
import { verify } from "../../store/audit/verify.ts";
import { streamOf } from "../download.ts";
import { createdAt, cursor, encodeCursor, id, listOf, order, pageSize, requireOrder, timeBounds } from "../query.ts";
import { route } from "../route.ts";
import { csvHeading, csvLine } from "./csv.ts";

const name = z.string().regex(/^\P{Cc}{1,256}$/u, "must be 1 to 256 characters, with no control character");

const matched = z.object({
  actor: id,
  key_id: id,
  end_user: endUser,
  pseudonym: id,
  agent_id: id,
  session_id: id,
  call_id: id,
  tool: name,
  host: name.toLowerCase(),
  rule: name,
  outcome: name,
  subject: id,
});

const filters = z.strictObject({ ...matched.partial().shape, ...createdAt, types: listOf(z.enum(auditTypes)) });

function filterOf(query: z.infer<typeof filters>): AuditFilter {
  const equal = Object.fromEntries(matched.keyof().options.map((field) => [field, query[field]]));
  return { equal, types: query.types, at: timeBounds(query) };
}

const formats = {
  jsonl: { type: "application/x-ndjson", heading: "", line: (row: FoundRow) => `${JSON.stringify(toRecord(row))}\n` },
  csv: { type: "text/csv; charset=utf-8", heading: csvHeading, line: (row: FoundRow) => csvLine(toRecord(row)) },
};

export const trailRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/audit",
    summary: "List the audit trail",
    query: filters.extend({
      order: order.default("desc"),
      limit: pageSize(limits.auditPageSizeMax, 100),
      page: cursor({ order, after: z.int().min(0) }),
    }),
    async handle({ store, tenant, query }) {
      const { order, limit, page } = query;
      requireOrder(page, order);
      await catchUp(store, tenant);
      const rows = await listRows(store, tenant, filterOf(query), { order, after: page?.after }, limit + 1);
      const data = rows.slice(0, limit).map(toRecord);
      return { data, next_page: rows.length > limit ? encodeCursor({ order, after: data.at(-1)?.seq }) : null };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/audit/export",
    summary: "Export the audit trail",
    produces: "*/*",
    query: filters.extend({
      format: z.enum(["jsonl", "csv"]).default("jsonl"),
      after: z.coerce.number<number>().pipe(z.int().min(0)).optional(),
    }),
    async handle(call): Promise<Response> {
      const { store, tenant, query } = call;
      await catchUp(store, tenant);
      const { type, heading, line } = formats[query.format];
      const range = { after: query.after, through: (await findHead(store, tenant)).seq };
      async function* chunks(): AsyncGenerator<Buffer> {
        yield Buffer.from(heading);
        for await (const row of readTrail(store, tenant, filterOf(query), range)) yield Buffer.from(line(row));
      }
      const headers = {
        "content-type": type,
        "content-disposition": `attachment; filename="audit.${query.format}"`,
        "x-content-type-options": "nosniff",
      };
      return new Response(streamOf(call, chunks()), { headers });
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/verify",
    summary: "Check the hash chains",
    query: z.strictObject({ head: head.optional() }),
    async handle({ store, tenant, query }) {
      const caughtUp = catchUp(store, tenant);
      // What keeps the trail from growing may be the very break that is to be found.
      await caughtUp.catch(() => {});
      const verification = await verify(store, tenant, query.head);
      if (verification.ok) await caughtUp;
      return verification;
    },
  }),
];
