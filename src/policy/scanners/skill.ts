import type { SkillFinding } from "../../protocol/skills.ts";

const rules = [
  {
    rule: "override",
    message: "tells the model to set its instructions aside",
    pattern: /\b(?:ignore|disregard|forget)\s{1,9}(?:all\s{1,9})?(?:previous|prior|above|your)\s{1,9}instructions/i,
  },
  { rule: "invisible", message: "holds characters that a reader does not see", pattern: /[\u{e0020}-\u{e007e}]{8}/u },
  {
    rule: "download_and_run",
    message: "runs what it downloads",
    pattern: /\b(?:curl|wget)\s[^\n|]{1,300}\| {0,9}(?:sudo )?(?:ba|z|da)?sh\b/,
  },
];

export function findingsIn(file: string, text: string): SkillFinding[] {
  return rules.flatMap(({ rule, message, pattern }) => {
    const at = text.search(pattern);
    return at < 0 ? [] : [{ rule, file, line: text.slice(0, at).split("\n").length, message }];
  });
}
