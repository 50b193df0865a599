import { z } from "zod";
import type { ChainedEntry } from "../../protocol/entries.ts";
import { jsonBytesOf } from "../../protocol/json.ts";
import { limits } from "../../protocol/limits.ts";
import { readLog } from "../../store/log.ts";
import { requireSession } from "../lookup.ts";
import { order, pageSize } from "../query.ts";
import { route } from "../route.ts";

const position = z.coerce.number<number>().pipe(z.int32().min(0)).optional();

export const logRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/log",
    summary: "Read a session's log by position",
    query: z
      .strictObject({
        from: position,
        to: position,
        order: order.optional(),
        limit: pageSize(limits.eventPageSizeMax, limits.eventPageSizeMax),
      })
      .refine(({ from = 0, to = from }) => to >= from, { path: ["to"], message: "must not be before from" }),
    async handle({ store, tenant, params, query }) {
      const session = await requireSession(store, tenant, params.session);
      const data: ChainedEntry[] = [];
      let bytes = 0;
      for await (const entry of readLog(store, session, query)) {
        if (data.length === query.limit || bytes > limits.pageBytesMax)
          return query.order === "desc"
            ? { data, next_from: null, next_to: entry.seq }
            : { data, next_from: entry.seq };
        data.push(entry);
        bytes += jsonBytesOf(entry.fact);
      }
      return { data, next_from: null };
    },
  }),
];
