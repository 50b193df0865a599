import { styleText } from "node:util";
import { printable } from "../host/escape.ts";
import { exitCodes } from "./command.ts";
import type { Finding } from "./diagnose.ts";
import { print, printJson } from "./terminal.ts";

/** Returns the exit code. */
export function printFindings(findings: readonly Finding[], { json }: { json?: boolean }): number {
  if (json) printJson(findings);
  else for (const finding of findings) printFinding(finding);
  return findings.every(({ works }) => works) ? exitCodes.done : exitCodes.failed;
}

function printFinding({ subject, works, detail, remedy }: Finding): void {
  const verdict = works ? styleText("green", "ok  ") : styleText("red", "FAIL");
  process.stdout.write(`${verdict}  ${printable(`${subject}: ${detail}`)}\n`);
  if (remedy) print(`      To mend it: ${remedy}`);
}
