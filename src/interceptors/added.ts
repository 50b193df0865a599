import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { z } from "zod";
import { isSameJson, terms } from "../policy/rewrites.ts";
import { describeProblem, messageOf, OperatorError } from "../protocol/errors.ts";
import { type Point, points, type Ruling, type Subjects } from "../protocol/interception.ts";
import { parseBoundedJson } from "../protocol/json.ts";
import { limits } from "../protocol/limits.ts";
import { clip, isBlank, TextGate } from "../protocol/text.ts";
import type { AddedConfig } from "./config.ts";
import { type HookParts, hookOf } from "./hook.ts";
import type { Handler, Installed, Interceptor, Scene } from "./interceptors.ts";

/** The default export of an operator's module. It runs in the server's process, with the operator's trust. */
export type InterceptorModule = (options: Record<string, unknown>) => Interceptor | Promise<Interceptor>;

/** Puts a subject to a module or a hook, and returns its answer as JSON text. */
type Ask = (point: Point, subject: unknown, scene: Scene) => Promise<string>;

const handlers = z.partialRecord(
  z.enum(points),
  z.custom((value) => typeof value === "function", "must be a function"),
);

const reason = z
  .string()
  .refine((text) => !isBlank(text), "must not be blank")
  .transform((text) => clip(text.trim(), limits.interceptorReasonCharsMax).replace(/\.$/, ""));
const answer = z.discriminatedUnion("action", [
  z.object({ action: z.literal("pass") }),
  z.object({ action: z.literal("rewrite"), subject: z.unknown() }),
  z.object({ action: z.enum(["ask", "block"]), reason }),
]);

export async function install(config: AddedConfig, parts: HookParts & { configFolder: string }): Promise<Installed> {
  try {
    const { ask, at } = config.module
      ? await load(resolve(parts.configFolder, config.module), config)
      : { ask: hookOf(config, parts), at: config.points ?? [] };
    return { ...config, points: at, interceptor: Object.fromEntries(at.map((point) => [point, checked(point, ask)])) };
  } catch (error) {
    throw new OperatorError(`The interceptor ${config.name} cannot be used: ${messageOf(error)}.`, { cause: error });
  }
}

async function load(path: string, { options = {}, points: chosen }: AddedConfig) {
  const { default: make } = (await import(pathToFileURL(path).href)) as { default?: unknown };
  if (typeof make !== "function") throw new Error("its module's default export must be a function");
  const interceptor = await (make as InterceptorModule)(options);
  const { error } = handlers.safeParse(interceptor);
  if (error) throw new Error(describeProblem(error, "what its module returns"));
  const at = chosen ?? points.filter((point) => interceptor[point]);
  const lacking = at.find((point) => !interceptor[point]);
  if (lacking || at.length === 0) throw new Error(`its module has no handler for ${lacking ?? "any point"}`);

  // It gets a copy, as the session's state shares these objects.
  const ask: Ask = async (point, subject, scene) =>
    JSON.stringify((await interceptor[point]?.(structuredClone(subject) as never, scene)) ?? { action: "pass" });
  return { ask, at };
}

/** Nothing that a module or a hook answers is taken on trust. */
function checked<P extends Point>(point: P, ask: Ask): Handler<Subjects[P]> {
  const { shown, accepted } = terms[point];
  return async (subject, scene): Promise<Ruling<Subjects[P]> | undefined> => {
    const given = shown(subject);
    const text = await ask(point, given, scene);
    if (Buffer.byteLength(text) > limits.interceptorAnswerBytesMax) throw new Error("its answer is too long");
    const { data: ruling, error } = answer.safeParse(new TextGate([]).clean(jsonOf(text)));
    if (error) throw new Error(`its answer is no ruling (${describeProblem(error, "the answer")})`);
    if (ruling.action !== "rewrite") return ruling;
    if (isSameJson(ruling.subject, given)) return undefined;
    try {
      return { action: "rewrite", subject: accepted(ruling.subject, subject) };
    } catch (problem) {
      throw new Error(`its rewrite is refused (${messageOf(problem)})`);
    }
  };
}

/** The parser's own message would quote the text, which may hold what the session said. */
function jsonOf(text: string): unknown {
  try {
    return parseBoundedJson(text);
  } catch {
    throw new Error("its answer is not JSON, or is too deep or too large");
  }
}
