import type { ItemOf } from "drover/client";
import { State } from "../../parts/facts.tsx";

export type Version = ItemOf<"/v1/skills/:skill/versions">;

/** A scan that found nothing is no proof of safety, so it is not green. */
export function Scan({ version }: { version: Version }) {
  const count = version.drover.findings?.length;
  if (!count) return <State>{count === 0 ? "No findings" : "Not scanned"}</State>;
  return <State color="orange">{count === 1 ? "1 finding" : `${count} findings`}</State>;
}
