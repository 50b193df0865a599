import assert from "node:assert";
import type { MemorySearch } from "../../memory/search.ts";
import { grantAsked } from "../../policy/access.ts";
import { errorResult, textResult } from "../../protocol/content.ts";
import { ApiError } from "../../protocol/errors.ts";
import { derivedEntryId } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import { serverToolInputs as inputs, isServerTool, type ServerToolName } from "../../protocol/tools.ts";
import { type Mark, withMarks } from "../../protocol/trust.ts";
import { bytesPerToken } from "../../session/context/size.ts";
import { StaleClaim } from "../../store/claim.ts";
import { findVersion, presentKeys, readBlackboard, writeBlackboard } from "../../store/sessions/blackboard.ts";
import { findSession } from "../../store/sessions/sessions.ts";
import type { Store } from "../../store/store.ts";
import type { CallEnd, StartedCall, ToolSource } from "../source.ts";
import { searchStores } from "./memory-search.ts";
import { recall } from "./recall.ts";

const marked = (text: string, marks: readonly Mark[] | undefined): CallEnd => ({ ...textResult(text), marks });

/** The tools that the server answers itself. Each is safe to repeat, so none needs a journal. */
export function serverTools(store: Store, memory: MemorySearch): ToolSource {
  const tools: Record<ServerToolName, (started: StartedCall) => Promise<string | CallEnd>> = {
    // A piece that the prompt would cut again is of no use.
    async recall({ session, call, state }) {
      const charsMax = Math.floor((state.room * bytesPerToken) / 4);
      return marked(
        await recall(store, { session, state }, inputs.recall.parse(call.input), charsMax),
        state.exposure.marks,
      );
    },

    async memory_search({ session, state, call, signal }) {
      const { query } = inputs.memory_search.parse(call.input);
      const { memories, marks } = await searchStores(
        { memory, store },
        {
          tenant: session.tenant,
          stores: state.settings.stores,
          query,
          limit: limits.memorySearchHits,
          signal,
        },
      );
      return marked(
        memories.map(({ path, excerpt }) => `${path}:\n${excerpt}`).join("\n\n") || "No memory matches.",
        marks,
      );
    },

    async blackboard_get({ session, call }) {
      const { key, version } = inputs.blackboard_get.parse(call.input);
      if (!key) {
        const present = presentKeys(await readBlackboard(store, session));
        // A key is its writer's own words too.
        return marked(
          present.map((each) => `${each.key} (version ${each.version})`).join("\n") || "The blackboard is empty.",
          present.reduce<readonly Mark[]>((all, each) => withMarks(all, each.marks), []),
        );
      }
      const found = await findVersion(store, session, key, version);
      if (!found)
        throw new ApiError(
          404,
          version ? `${key} has no version ${version}.` : `${key} has never been set. Its version is 0.`,
        );
      if (found.value === null) return `${key} was deleted in version ${found.version}.`;
      return marked(
        `${key}, version ${found.version}:\n${typeof found.value === "string" ? found.value : JSON.stringify(found.value)}`,
        found.marks,
      );
    },

    blackboard_set({ session, epoch, state, call }) {
      const { key, value, expected_version: expected } = inputs.blackboard_set.parse(call.input);
      return store.transaction(async (tx) => {
        const locked = await findSession(tx, session);
        if (locked?.epoch !== epoch) throw new StaleClaim();
        // The id comes from the call's, so the call can be made again after a crash and write nothing.
        const write = {
          id: derivedEntryId(call.id),
          actor: "brain",
          key,
          value: value || null,
          marks: state.exposure.marks,
          expected,
          now: Date.now(),
        };
        return `${key} is now at version ${(await writeBlackboard(tx, locked, write)).version}.`;
      });
    },

    // Only a call that the user has confirmed gets this far.
    async request_access({ call }) {
      return {
        ...textResult("Granted, until this task ends."),
        asides: [{ type: "access.granted", grant: grantAsked(call.input) }],
      };
    },
  };

  const execute = (started: StartedCall) => {
    const { name } = started.call;
    assert(isServerTool(name), `${name} is no tool of the server's`);
    return tools[name](started).then(
      (end) => (typeof end === "string" ? textResult(end) : end),
      (error: unknown) => {
        if (error instanceof ApiError) return errorResult(error.message);
        throw error;
      },
    );
  };
  // A write may have landed, so the true result is better than "interrupted". None of these takes long.
  return { prepare: async () => ({ journal: null }), execute, cancel: execute };
}
