import { blockCreate } from "../../protocol/audit.ts";
import { ApiError, invalid, notFound } from "../../protocol/errors.ts";
import { idPattern } from "../../protocol/ids.ts";
import { enforce, tellHosts } from "../../sandboxes/blocking.ts";
import { addBlock, namesNothing, removeBlock, selectBlocks, toBlock } from "../../store/identity/blocking.ts";
import { allTenants } from "../../store/identity/blocks.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { route } from "../route.ts";

/** A block for all tenants may name one tenant's ids, so only the operator is shown those. */
const shownTo = ({ tenant, operator }: Caller) => (operator ? [tenant, allTenants] : [tenant]);

export const blockRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/blocks",
    summary: "Block a session, agent, tool, key or host",
    body: blockCreate,
    async handle(call) {
      const { store, sandboxes, blocks, actor, operator } = call;
      const { kind, target, note = null, all_tenants } = call.body;
      if (all_tenants && !operator)
        throw new ApiError(403, "all_tenants: only the server's operator may ask for that.");
      if (kind === "key" && target === actor && !operator)
        throw invalid("target: is the key of this request, which could then not undo the block. Use another key.");
      const tenant = all_tenants ? allTenants : call.tenant;
      // A mistyped id would block nothing, while whoever sent it believed otherwise.
      if (await namesNothing(store, { tenant, kind, target })) throw notFound(kind, target);
      const block = await store.transaction((tx) => addBlock(tx, call, { tenant, kind, target, note }));
      await blocks.refresh();
      // The block stands even if the hand cannot be reached. Its `enforced_at` then says so, and a job tries again.
      return toBlock(await enforce(sandboxes, blocks, block).catch(() => block));
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/blocks",
    summary: "List blocks",
    async handle(call) {
      const rows = await selectBlocks(call.store, shownTo(call)).orderBy("created_at", "desc").execute();
      return { data: rows.map(toBlock), next_page: null };
    },
  }),
  route({
    method: "DELETE",
    path: "/drover/v1/blocks/:block",
    summary: "Lift a block",
    async handle(call) {
      const { store, sandboxes, blocks } = call;
      const id = call.params.block;
      const block = await store.transaction(async (tx) => {
        const found =
          idPattern.test(id) && (await selectBlocks(tx, shownTo(call)).where("id", "=", id).executeTakeFirst());
        if (!found) throw notFound("block", id);
        await removeBlock(tx, call, found);
        return found;
      });
      await blocks.refresh();
      // A hand that misses this hears of it with the tenant's next call.
      if (block.kind === "host") await tellHosts(sandboxes, blocks).catch(() => {});
      return { type: "block_deleted", id };
    },
  }),
];
