import type { Models } from "../../models/models.ts";
import type { SessionAgent } from "../../protocol/agent.ts";
import { ApiError } from "../../protocol/errors.ts";
import { advisorOf, membersOf } from "../../protocol/multiagent.ts";
import type { Budget } from "../../protocol/session.ts";
import { coversSpending } from "../../session/budget.ts";
import type { SessionRecord } from "../../store/sessions/sessions.ts";

function refusal(code: string, message: string): ApiError {
  return new ApiError(400, `budget: ${message} (${code})`, { code });
}

/** A budget means nothing if some request under it could not be priced. */
export async function requirePrices(agent: SessionAgent, models: Models): Promise<void> {
  const asking = [agent, ...membersOf(agent.multiagent)].filter(({ drover }) => !drover.remote);
  const names = asking.flatMap(({ model, drover }) => [
    model.id,
    drover.planner?.model ?? model.id,
    drover.grader_model ?? model.id,
    drover.extract_model ?? model.id,
    drover.summary_model ?? models.summaryModel ?? model.id,
  ]);
  for (const name of new Set([...names, advisorOf(agent.multiagent) ?? agent.model.id])) {
    const unpriced = await models.unpriced(name);
    if (unpriced)
      throw refusal("model_not_budgetable", `the model ${unpriced} has no known price. Give it one in drover.yaml`);
  }
}

export function requireRaise({ settings, progress }: SessionRecord, budget: Budget): void {
  if (!settings.budget) throw refusal("budget_create_only", "can be set only when a session is created");
  if (!coversSpending(budget, progress.spent))
    throw refusal("budget_not_raised", "must be above what the session has spent");
}
