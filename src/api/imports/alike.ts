import { isDeepStrictEqual } from "node:util";

/** Whether two resources differ in nothing but their times. */
export function isAlike(...pair: [{ archived_at: string | null }, { archived_at: string | null }]): boolean {
  const [one, other] = pair.map((resource): unknown =>
    JSON.parse(
      JSON.stringify({ ...resource, created_at: null, updated_at: null, archived_at: !!resource.archived_at }),
    ),
  );
  return isDeepStrictEqual(one, other);
}
