import { OperatorError } from "../protocol/errors.ts";
import { limits } from "../protocol/limits.ts";
import type { Client } from "./client.ts";

const kinds = {
  agent: { path: "/v1/agents", id: /^agent_(starter|\w{24})$/ },
  environment: { path: "/v1/environments", id: /^env_(starter|\w{24})$/ },
} as const;

/** People name agents and environments as their files do, or by id. */
export async function idOf(client: Client, kind: keyof typeof kinds, given: string): Promise<string> {
  if (kinds[kind].id.test(given)) return given;
  const all = await Array.fromAsync(client.list(kinds[kind].path, { query: { limit: limits.pageSizeMax } }));
  const [id, ...others] = all.filter(({ name }) => name === given).map((each) => each.id);
  if (!id) throw new OperatorError(`No ${kind} has the name or id ${JSON.stringify(given)}.`);
  if (others.length > 0)
    throw new OperatorError(
      `Several ${kind}s are named ${JSON.stringify(given)}: ${[id, ...others].join(", ")}. Give an id.`,
    );
  return id;
}
