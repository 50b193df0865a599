import { joined, type Provenance } from "../../protocol/provenance.ts";
import { type Branch, invoke, type Task } from "../branch.ts";
import type { CallKind, Outcome } from "../calls.ts";
import { fromJson, toEntries, toItems, toJson, toText } from "../convert.ts";
import { within } from "../meter.ts";
import { positionOf } from "../syntax.ts";
import { type Data, isCallable, isDict, isList, nothing, Thrown, type Value } from "../values.ts";
import { type Builtin, callback, table } from "./builtin.ts";

type Arguments = (readonly [string, Value])[];

function* call(branch: Branch, kind: CallKind, name: string, args: Arguments): Task {
  const { control } = branch;
  const converted = args.map(([key, value]) => {
    const [json, looked] = branch.aside(() => toJson(branch, value));
    return { key, json, provenance: joined(control, looked) };
  });
  const given = converted.reduce<Provenance>((all, { provenance }) => joined(all, provenance), control);
  branch.world.taints.add("clock", given);
  const resume = (outcome: Outcome) => {
    branch.depend(joined(given, outcome.provenance));
    if (outcome.ok) return fromJson(branch, outcome.value);
    return branch.raise(branch.error("Error", branch.text(outcome.error)), `The call to ${name} failed.`);
  };
  const input = Object.fromEntries(converted.flatMap(({ key, json }) => (json === undefined ? [] : [[key, json]])));
  const provenances = Object.fromEntries(converted.map(({ key, provenance }) => [key, provenance]));
  const { line } = positionOf(branch.node);
  return yield {
    type: "call",
    call: { kind, name, input, line, phase: branch.phase, arguments: provenances, control },
    resume,
  };
}

const effect = (
  kind: CallKind,
  name: string,
  read: (branch: Branch, args: readonly Value[]) => Arguments,
): Builtin => ({
  gives: "data",
  effect: true,
  run: (branch, args) => call(branch, kind, name, read(branch, args)),
});

/** Checks an argument's type without making the call depend on it: outside a `try`, a wrong one only ends the run. */
function checked(branch: Branch, value: Value = nothing, fits: (data: Data) => boolean, message: string): Value {
  branch.doubt(value.provenance);
  if (fits(value.data)) return value;
  branch.look(value);
  return branch.fail(message);
}

function fieldsOf(branch: Branch, value: Value | undefined, message: string): Arguments {
  const data = branch.look(value);
  if (data !== undefined && !isDict(data)) branch.fail(message);
  return toEntries(branch, value);
}

function optionsOf(branch: Branch, value: Value | undefined, name: string, known: readonly string[]): Arguments {
  const message = `The options of ${name} are an object, with no keys but ${known.join(" and ")}.`;
  const options = fieldsOf(branch, value, message);
  if (options.some(([key]) => !known.includes(key))) branch.fail(message);
  return options;
}

const isText = (data: Data) => typeof data === "string";
const isDuration = (data: Data) => typeof data === "number" && Number.isFinite(data) && data >= 0;
const optional = (fits: (data: Data) => boolean) => (data: Data) => data === undefined || fits(data);

export const tool = (name: string): Builtin =>
  effect("tool", name, (branch, [args]) => fieldsOf(branch, args, "A tool takes one object of arguments."));

export const effects = table({
  agent: effect("agent", "agent", (branch, [agent, prompt, options]) => [
    ["agent", checked(branch, agent, (data) => isText(data) || isDict(data), "agent needs a name or a definition.")],
    ["prompt", checked(branch, prompt, isText, "agent needs a string as its prompt.")],
    ...optionsOf(branch, options, "agent", ["schema"]).map(
      ([key, value]) => [key, checked(branch, value, optional(isDict), "A schema is an object.")] as const,
    ),
  ]),
  extract: effect("extract", "extract", (branch, [data = nothing, schema, instruction]) => [
    ["data", checked(branch, data, (given) => given !== undefined, "extract needs data to read.")],
    ["schema", checked(branch, schema, isDict, "extract needs an object as its schema.")],
    ["instruction", checked(branch, instruction, optional(isText), "extract needs a string as its instruction.")],
  ]),
  sleep: effect("sleep", "sleep", (branch, [ms]) => [
    ["ms", checked(branch, ms, isDuration, "sleep needs a number of milliseconds that is not negative.")],
  ]),
  ask: effect("ask", "ask", (branch, [question, options]) => [
    ["question", checked(branch, question, isText, "ask needs a string as its question.")],
    ...optionsOf(branch, options, "ask", ["options", "timeout_ms"]).map(([key, value]) => {
      const fits = optional(key === "options" ? isList : isDuration);
      return [key, checked(branch, value, fits, "ask needs an array as options, and a number as timeout_ms.")] as const;
    }),
  ]),
  parallel: {
    gives: "copy",
    onlyResults: true,
    calls: "items",
    *run(branch, [given]) {
      if (!isList(branch.look(given))) branch.fail("parallel needs an array of functions.");
      const callees = toItems(branch, given).map((callee) =>
        checked(branch, callee, isCallable, "parallel needs an array of functions, as in [() => tools.search({})]."),
      );
      return callees.length > 0 ? yield { type: "parallel", callees } : branch.list([]);
    },
  },
  phase: {
    gives: "part",
    onlyResults: true,
    calls: "arguments",
    *run(branch, [title, body]) {
      const { events } = branch.world;
      const [name, callee, outer] = [toText(branch, title), callback(branch, body), branch.phase];
      const leave = (ok: boolean) => {
        branch.phase = outer;
        events.push({ type: "phase_left", name, ok });
      };
      within("planPhasesMax", ++branch.world.phasesEntered, "phases entered");
      branch.phase = name;
      events.push({ type: "phase_entered", name });
      try {
        const result = yield* invoke(callee, []);
        leave(true);
        return result;
      } catch (error) {
        if (error instanceof Thrown) leave(false);
        throw error;
      }
    },
  },
});
