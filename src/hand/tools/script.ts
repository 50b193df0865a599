import { limits } from "../../protocol/limits.ts";
import type { SandboxRef } from "../../protocol/sandbox.ts";
import type { Caller } from "../caller.ts";
import type { Guest } from "../drivers/driver.ts";
import { Capture } from "./capture.ts";

/** What a tool works with. */
export interface ToolContext {
  /** Starts the sandbox if it is not running. */
  guest(): Promise<Guest>;
  /** Aborted when the call is cancelled. */
  readonly signal: AbortSignal;
  readonly overQuota?: AbortSignal;
  /** As `setTimeout`, on a clock that stands still while the call waits for a person. */
  readonly setTimer?: (expire: () => void, ms: number) => Disposable;
}

/** What a call's tool may need besides. */
export interface CallContext extends ToolContext, Caller {
  readonly sandbox: SandboxRef;
  /** Null if the sandbox has no proxy. */
  readonly proxyVariables: Readonly<Record<string, string>> | null;
  /** Ends every process of the sandbox. Absent where some may be another thread's. */
  readonly restart?: () => Promise<void>;
}

/** A failure that the model can act on. Its message becomes the call's result. */
export class ToolError extends Error {}

export interface ScriptOptions {
  readonly input?: Uint8Array;
  readonly stdoutBytesMax?: number;
  readonly timeoutMs?: number;
}

export interface Ran {
  readonly end: number | "interrupted" | "timed_out" | "flooded" | "killed";
  readonly stdout: Capture;
  readonly stderr: Capture;
}

/** A signal that is aborted when the call is, or once it has run this long. */
export function deadlineOf({ signal, overQuota, setTimer = setTimeout }: ToolContext, ms: number) {
  const late = new AbortController();
  const timer = setTimer(() => late.abort(new Error("it did not answer in time")), ms);
  return {
    signal: AbortSignal.any([signal, late.signal, ...(overQuota ? [overQuota] : [])]),
    [Symbol.dispose]: () => timer[Symbol.dispose](),
  };
}

/** Runs a script in the sandbox, always with a deadline and a cap on its output. */
export async function runScript(context: ToolContext, script: string, options: ScriptOptions = {}): Promise<Ran> {
  const { input, stdoutBytesMax = limits.outputBytesMax, timeoutMs = limits.fileToolMs } = options;
  const guest = await context.guest();
  const stdout = new Capture(stdoutBytesMax);
  const stderr = new Capture(limits.outputBytesMax);
  const bound = new AbortController();
  const timer = (context.setTimer ?? setTimeout)(() => bound.abort("timed_out"), timeoutMs);
  const into = (capture: Capture) => (chunk: Buffer) => {
    capture.write(chunk);
    if (stdout.total + stderr.total > limits.floodBytesMax) bound.abort("flooded");
  };
  const signal = AbortSignal.any([context.signal, bound.signal, ...(context.overQuota ? [context.overQuota] : [])]);
  try {
    const status = await guest.run({ script, input, stdout: into(stdout), stderr: into(stderr), signal });
    const cause = context.signal.aborted
      ? "interrupted"
      : ((bound.signal.reason as Ran["end"] | undefined) ?? "killed");
    return { end: status ?? cause, stdout, stderr };
  } finally {
    timer[Symbol.dispose]();
  }
}

const endings = {
  interrupted: "The user interrupted this call before it finished.",
  timed_out: "The call took too long and was stopped.",
  flooded: "The call printed too much and was stopped.",
  killed: "The call was killed before it finished.",
};

/** Makes one of our own scripts stop at any failure, or at `fail MESSAGE`. */
export function checked(script: string): string {
  return `fail() { printf '%s\\n' "$1" >&2; exit 1; }; set -e; ${script}`;
}

export function failureOf(end: Ran["end"], stderr: Capture): ToolError {
  return new ToolError(
    typeof end === "number" ? stderr.text().trim() || `The call failed with exit code ${end}.` : endings[end],
  );
}

/** Runs a script whose failure is the tool's error. Returns its output. */
export async function runChecked(context: ToolContext, script: string, options?: ScriptOptions): Promise<Capture> {
  const { end, stdout, stderr } = await runScript(context, checked(script), options);
  if (end !== 0) throw failureOf(end, stderr);
  return stdout;
}
