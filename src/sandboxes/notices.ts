import { limits } from "../protocol/limits.ts";
import { clip } from "../protocol/text.ts";
import type { SandboxRecord } from "../store/sandboxes/sandboxes.ts";

const processesGone = "Any process that was running has ended, and /tmp is empty.";

/**
 * What the model is told if a hand has to make this sandbox anew, or nothing if it would not notice. `atRisk` are the
 * calls that no checkpoint covers, or null if the session has changed nothing there.
 */
export function rebuildNotice(
  { released }: SandboxRecord,
  hasCheckpoint: boolean,
  atRisk: readonly string[] | null,
): string | undefined {
  const sentences = [
    released === "busy" && `The sandbox was restored from its checkpoint. ${processesGone}`,
    !released &&
      hasCheckpoint &&
      `The sandbox was lost, and has been rebuilt from its last checkpoint. ${processesGone}`,
    !released &&
      !hasCheckpoint &&
      atRisk &&
      `The sandbox was lost, and none of its files were kept: this is a new one. ${processesGone}`,
    !released && hasCheckpoint && atRisk?.length && `What these calls changed is lost: ${atRisk.join("; ")}.`,
  ].filter(Boolean);
  return sentences.length > 0 ? clip(sentences.join(" "), limits.errorCharsMax - 10) : undefined;
}
