import { z } from "zod";
import { ApiError } from "../../protocol/errors.ts";
import { newEntryId } from "../../protocol/ids.ts";
import { blackboardKey } from "../../protocol/tools.ts";
import {
  type BlackboardVersion,
  findVersion,
  presentKeys,
  readBlackboard,
  withValues,
  writeBlackboard,
} from "../../store/sessions/blackboard.ts";
import { requireOpenSession, requireSession } from "../lookup.ts";
import { positive } from "../query.ts";
import { check } from "../request.ts";
import { route } from "../route.ts";

function view({ key, version, value, actor, marks = [] }: BlackboardVersion) {
  return { type: "blackboard_value", key, version, value, actor, marks };
}

export const blackboardRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/blackboard",
    summary: "List a session's blackboard",
    async handle({ store, tenant, params }) {
      const session = await requireSession(store, tenant, params.session);
      return { data: (await withValues(store, session, presentKeys(await readBlackboard(store, session)))).map(view) };
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/sessions/:session/blackboard/:key",
    summary: "Get a value of the blackboard",
    query: z.strictObject({ version: positive.optional() }),
    async handle({ store, tenant, params, query: { version } }) {
      check(blackboardKey, params.key, "key");
      const found = await findVersion(store, await requireSession(store, tenant, params.session), params.key, version);
      if (!found)
        throw new ApiError(404, `The blackboard has no ${version ? `version ${version} of ` : "key "}${params.key}.`);
      return view(found);
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/sessions/:session/blackboard/:key",
    summary: "Set or delete a value of the blackboard",
    body: z.strictObject({
      value: z.unknown().refine((value) => value !== undefined, "is required"),
      expected_version: z.int32().min(0).optional(),
    }),
    async change({ tenant, actor, now, params: { key, session: id }, body }, tx) {
      check(blackboardKey, key, "key");
      const session = await requireOpenSession(tx, tenant, id);
      return view(
        await writeBlackboard(tx, session, {
          id: newEntryId(),
          actor,
          key,
          value: body.value,
          expected: body.expected_version,
          now,
        }),
      );
    },
  }),
];
