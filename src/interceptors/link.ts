import { addAbortListener } from "node:events";
import type { Link } from "../policy/chain.ts";
import { causeOf, OperatorError } from "../protocol/errors.ts";
import type { Point, Ruling, Subjects } from "../protocol/interception.ts";
import type { Report } from "../protocol/output.ts";
import type { Handler, Installed, Scene } from "./interceptors.ts";

/** Gives a handler its deadline, and makes a ruling of its failure. The cause is for the operator, not for the model. */
export function linkOf<P extends Point>(
  { name, interceptor, timeout_ms, on_failure }: Installed,
  point: P,
  scene: Scene,
  report: Report,
): Link<Subjects[P]> {
  const handle = interceptor[point] as Handler<Subjects[P]>;
  return {
    rule: name,
    async judge(subject) {
      // Most handlers answer at once and never look at the signal, which costs more to make than they do to run.
      let ended: AbortController | undefined;
      let isOver = false;
      const timed = {
        ...scene,
        get signal() {
          return isOver ? AbortSignal.abort() : (ended ??= new AbortController()).signal;
        },
      };
      try {
        const answer = handle(subject, timed);
        return answer instanceof Promise ? await inTime(answer, timeout_ms, scene.signal) : answer;
      } catch (error) {
        // Work that is abandoned has not been judged, whatever a failure would mean.
        if (scene.signal?.aborted) return { action: "block", reason: `the interceptor ${name} was interrupted` };
        report(new OperatorError(`The interceptor ${name} failed at ${point}: ${causeOf(error).replace(/\.$/, "")}.`));
        return failure(on_failure, `the interceptor ${name} ${error instanceof Late ? "took too long" : "failed"}`);
      } finally {
        isOver = true;
        ended?.abort();
      }
    },
  };
}

class Late extends Error {}

async function inTime<T>(work: Promise<T>, timeoutMs: number, signal: AbortSignal | undefined): Promise<T> {
  const { promise: stopped, reject } = Promise.withResolvers<never>();
  using _timer = setTimeout(() => reject(new Late(`it did not answer within ${timeoutMs} ms`)), timeoutMs);
  using _listener = signal && addAbortListener(signal, reject);
  return await Promise.race([work, stopped]);
}

function failure<Subject>(action: Installed["on_failure"], reason: string): Ruling<Subject> | undefined {
  return action === "pass" ? undefined : { action, reason };
}
