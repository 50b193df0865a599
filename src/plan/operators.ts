import type { Branch } from "./branch.ts";
import { concatenate, toNumber, toPrimitive } from "./convert.ts";
import { findMember } from "./members.ts";
import { type Data, isCallable, isPrimitive, type Primitive, type Value } from "./values.ts";

type Binary = (branch: Branch, left: Value, right: Value) => Primitive;

const arithmetic =
  (compute: (left: number, right: number) => number): Binary =>
  (branch, left, right) =>
    compute(toNumber(branch, left), toNumber(branch, right));

const comparison =
  (holds: <Operand extends string | number>(left: Operand, right: Operand) => boolean): Binary =>
  (branch, left, right) => {
    const [a, b] = [toPrimitive(branch, left), toPrimitive(branch, right)];
    return typeof a === "string" && typeof b === "string" ? holds(a, b) : holds(Number(a), Number(b));
  };

export function strictlyEqual(branch: Branch, left: Value | undefined, right: Value | undefined): boolean {
  const [a, b] = [branch.look(left), branch.look(right)];
  if (typeof a === "string" && typeof b === "string") branch.meter.scan(Math.min(a.length, b.length));
  return a === b;
}

function looselyEqual(branch: Branch, left: Value, right: Value): boolean {
  const [a, b] = [branch.look(left), branch.look(right)];
  if (a == null || b == null) return a == null && b == null;
  if (!isPrimitive(a) && !isPrimitive(b)) return a === b;
  const [x, y] = [toPrimitive(branch, left), toPrimitive(branch, right)];
  return typeof x === typeof y ? x === y : Number(x) === Number(y);
}

export const binaryOperators = new Map<string, Binary>(
  Object.entries({
    "+": (branch, left, right) => {
      const [a, b] = [toPrimitive(branch, left), toPrimitive(branch, right)];
      const isText = typeof a === "string" || typeof b === "string";
      return isText ? concatenate(branch, [String(a), String(b)]) : Number(a) + Number(b);
    },
    "-": arithmetic((a, b) => a - b),
    "*": arithmetic((a, b) => a * b),
    "/": arithmetic((a, b) => a / b),
    "%": arithmetic((a, b) => a % b),
    "**": arithmetic((a, b) => a ** b),
    "&": arithmetic((a, b) => a & b),
    "|": arithmetic((a, b) => a | b),
    "^": arithmetic((a, b) => a ^ b),
    "<<": arithmetic((a, b) => a << b),
    ">>": arithmetic((a, b) => a >> b),
    ">>>": arithmetic((a, b) => a >>> b),
    "<": comparison((a, b) => a < b),
    "<=": comparison((a, b) => a <= b),
    ">": comparison((a, b) => a > b),
    ">=": comparison((a, b) => a >= b),
    "===": strictlyEqual,
    "!==": (branch, left, right) => !strictlyEqual(branch, left, right),
    "==": looselyEqual,
    "!=": (branch, left, right) => !looselyEqual(branch, left, right),
    in: (branch, key, owner) => {
      if (isPrimitive(branch.look(owner))) branch.fail("`in` needs an object or an array on its right.");
      return findMember(branch, owner, key) !== undefined;
    },
  } satisfies Record<string, Binary>),
);

type Unary = (branch: Branch, operand: Value) => Primitive;

export const unaryOperators = new Map<string, Unary>(
  Object.entries({
    "!": (branch, operand) => !branch.look(operand),
    "-": (branch, operand) => -toNumber(branch, operand),
    "+": toNumber,
    "~": (branch, operand) => ~toNumber(branch, operand),
    typeof: (branch, operand) => (isCallable(branch.look(operand)) ? "function" : typeof operand.data),
    void: () => undefined,
  } satisfies Record<string, Unary>),
);

/** For each operator that may skip its right side, whether this left side is the result. */
export const shortCircuits = new Map<string, (left: Data) => boolean>([
  ["&&", (left) => !left],
  ["||", Boolean],
  ["??", (left) => left != null],
]);
