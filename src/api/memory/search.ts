import { z } from "zod";
import { searchLimits } from "../../memory/limits.ts";
import { pageSize } from "../query.ts";
import { route } from "../route.ts";
import { storeOf } from "./calls.ts";

export const searchRoute = route({
  method: "GET",
  path: "/drover/v1/memory_stores/:store/search",
  summary: "Search a store's memories",
  query: z.strictObject({
    query: z.string().max(searchLimits.queryCharsMax).regex(/\S/, "must not be blank"),
    limit: pageSize(searchLimits.hitsMax, 10),
  }),
  async handle(call) {
    const { tenant, storeId } = await storeOf(call.store, call);
    const { by, hits } = await call.memory.search({ tenant, storeIds: [storeId], ...call.query });
    return { by, data: hits };
  },
});
