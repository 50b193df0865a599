import type { Change } from "../../protocol/entries.ts";
import { invalid } from "../../protocol/errors.ts";
import { isSuspended } from "../identity/guards.ts";
import { requireScope } from "../identity/reach.ts";
import { requireSession } from "../lookup.ts";
import { sessionView, submit } from "../managed/sessions.ts";
import { route } from "../route.ts";

const controls = {
  pause: { summary: "Pause a session before its next step", changes: [{ type: "session.paused" }] },
  step: { summary: "Let a paused session take one step", changes: [{ type: "session.stepped" }] },
  resume: { summary: "Let a paused or suspended session go on", changes: [{ type: "session.resumed" }] },
  terminate: {
    summary: "Interrupt a session and archive it",
    changes: [{ type: "user.interrupt" }, { type: "session.archived" }],
  },
} satisfies Record<string, { summary: string; changes: Change[] }>;

export const controlRoutes = (["pause", "step", "resume", "terminate"] as const).map((verb) =>
  route({
    method: "POST",
    path: `/drover/v1/sessions/:session/${verb}` as const,
    summary: controls[verb].summary,
    async change(call, tx) {
      const session = await requireSession(tx, call.tenant, call.params.session);
      if ((verb === "resume" || verb === "step") && (await isSuspended(tx, session)))
        requireScope(call, "sessions:approve", "Letting a suspended session go on");
      else requireScope(call, "sessions:write", "Resuming a session that is not suspended");
      if (!session.archived_at) return submit(tx, session, call, controls[verb].changes);
      if (verb === "terminate") return sessionView(session, call.now);
      throw invalid(`Cannot ${verb} session ${session.id}, which has been terminated.`);
    },
  }),
);
