import { getLineInfo, Parser } from "acorn";
import { limits } from "../protocol/limits.ts";
import { findChanges } from "./changes.ts";
import { refuseSlips } from "./slips.ts";
import { type Code, type Node, type Position, Refusal } from "./syntax.ts";
import { awaitRefusal, Validation } from "./validate.ts";

/** A plan never changes, so any number of runs may share one. */
export type Plan = Readonly<{
  /** The names of its phases, each once, in the order of the source. */
  phases: readonly string[];
  code: Code;
}>;

export type Problem = Position & Readonly<{ message: string }>;

export type Parsed = Readonly<{ ok: true; plan: Plan } | { ok: false; problem: Problem }>;

export function parsePlan(text: string): Parsed {
  try {
    const program = parseSyntax(unfenced(text.replace(/^\uFEFF/, "")));
    const validation = new Validation();
    validation.check(program);
    refuseSlips(program, validation);
    const { variables, scopes, globals, leavable, phases } = validation;
    const code = { program, variables, scopes, globals, leavable, changes: findChanges(program, validation) };
    return { ok: true, plan: { phases: [...phases], code } };
  } catch (error) {
    if (error instanceof Refusal) return { ok: false, problem: { ...error.position, message: error.message } };
    throw error;
  }
}

/** A model may wrap its plan as Markdown does. Only the fence goes, so each line keeps its number. */
function unfenced(text: string): string {
  const [opening] = /^\s*```\w*/.exec(text) ?? [];
  const body = text.trimEnd();
  return opening && body.endsWith("\n```") ? opening.replace(/\S/g, " ") + body.slice(opening.length, -3) : text;
}

/** The parts of acorn's parser that its plugins use, and that its types leave out. */
type Internals = { input: string; start: number; [method: string]: unknown };

function refuseAt(source: string, offset: number, message: string): never {
  const { line, column } = getLineInfo(source, offset);
  throw new Refusal({ line, column: column + 1 }, message);
}

/** Every recursion of acorn's passes through one of these, and one level of a plan through at most four. */
const recursive = [
  "parseStatement",
  "parseMaybeAssign",
  "parseMaybeUnary",
  "parseExprOp",
  "parseExprAtom",
  "parseBindingAtom",
];

const BoundedParser = Parser.extend((Base) => {
  class Bounded extends Base {}
  const methods = Bounded.prototype as unknown as Internals;
  for (const name of recursive) {
    const inherited = methods[name] as (...args: unknown[]) => unknown;
    methods[name] = function (this: Internals & { depth?: number }, ...args: unknown[]) {
      const depth = this.depth ?? 0;
      if (depth > 4 * limits.planNestingMax) {
        refuseAt(this.input, this.start, `The plan is nested more than ${limits.planNestingMax} levels deep.`);
      }
      this.depth = depth + 1;
      const parsed = inherited.apply(this, args);
      this.depth = depth;
      return parsed;
    };
  }
  // Refused here, since acorn would otherwise parse and compile the pattern.
  methods.readRegexp = function (this: Internals) {
    refuseAt(this.input, this.start, "Regular expressions are not supported. Use string methods, or `extract`.");
  };
  return Bounded;
});

function parseSyntax(source: string): Node {
  if (source.length > limits.planSourceCharsMax) {
    refuseAt(source, limits.planSourceCharsMax, `The plan is longer than ${limits.planSourceCharsMax} characters.`);
  }
  try {
    // As a module it is strict, and `await` parses, to be refused by name.
    return BoundedParser.parse(source, {
      ecmaVersion: 2024,
      sourceType: "module",
      allowReturnOutsideFunction: true,
      locations: true,
    });
  } catch (error) {
    if (!(error instanceof SyntaxError && "pos" in error && typeof error.pos === "number")) throw error;
    const message = error.message.replace(/ \(\d+:\d+\)$/, "");
    return refuseAt(source, error.pos, message.includes("'await'") ? awaitRefusal : `Syntax error: ${message}.`);
  }
}
