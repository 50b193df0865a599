import type { Change } from "../../protocol/entries.ts";
import { invalid } from "../../protocol/errors.ts";
import { isSuspended } from "../identity/guards.ts";
import { requireScope } from "../identity/reach.ts";
import { requireSession } from "../lookup.ts";
import { sessionView, submit } from "../managed/sessions.ts";
import { route } from "../route.ts";

const controls: Record<string, Change[]> = {
  pause: [{ type: "session.paused" }],
  step: [{ type: "session.stepped" }],
  resume: [{ type: "session.resumed" }],
  terminate: [{ type: "user.interrupt" }, { type: "session.archived" }],
};

export const controlRoutes = Object.entries(controls).map(([verb, changes]) =>
  route({
    method: "POST",
    path: `/drover/v1/sessions/:session/${verb}` as const,
    async change(call, tx) {
      const session = await requireSession(tx, call.tenant, call.params.session);
      if ((verb === "resume" || verb === "step") && (await isSuspended(tx, session)))
        requireScope(call, "sessions:approve", "Letting a suspended session go on");
      else requireScope(call, "sessions:write", "Resuming a session that is not suspended");
      if (!session.archived_at) return submit(tx, session, call, changes);
      if (verb === "terminate") return sessionView(session, call.now);
      throw invalid(`Cannot ${verb} session ${session.id}, which has been terminated.`);
    },
  }),
);
