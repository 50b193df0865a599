import type { SandboxOptions } from "../../protocol/sandbox.ts";
import { driverOf, objectionTo, type SandboxPolicy } from "../policy.ts";
import type { Standing } from "./hands.ts";

/** Which hand a sandbox goes to. Nothing here has an effect. */

export interface Needs {
  readonly options: SandboxOptions;
  /** The names of the modules' tools that its session may call. */
  readonly tools: readonly string[];
}

type Offer = Pick<Standing, "key" | "state" | "labels" | "capacity" | "drivers" | "tools">;

/** Why there is none, in a clause. `full` are the keys of the hands that would do if they had room. */
export interface NoHand {
  readonly why: string;
  readonly full?: readonly string[];
}

/** What a hand lacks, if anything. */
export function misfitOf(policy: SandboxPolicy, hand: Offer, { options, tools }: Needs): string | undefined {
  const objection = objectionTo(policy, hand, options);
  if (objection) return objection;
  const label = Object.entries(options.hand_labels ?? {}).find(([name, value]) => hand.labels[name] !== value);
  if (label) return `it needs a hand with the label ${label.join("=")}`;
  const tool = tools.find((name) => !hand.tools.some((offered) => offered.name === name));
  return tool && `it needs a hand that offers the tool ${tool}`;
}

/** Those that could take the sandbox now, room aside. */
export function fitting<Hand extends Offer>(
  policy: SandboxPolicy,
  hands: readonly Hand[],
  needs: Needs,
): Hand[] | NoHand {
  const present = hands.filter(({ state }) => state === "connected");
  if (present.length === 0)
    return { why: hands.length === 0 ? "no hand has joined" : "every hand is away or draining" };
  const misfits = present.map((hand) => misfitOf(policy, hand, needs));
  const fit = present.filter((_, index) => !misfits[index]);
  if (fit.length === 0) return { why: [...new Set(misfits)].join("; or ") };
  // One that lacks a program is the last resort, and then says itself what to install.
  const able = fit.filter((hand) => isEquipped(policy, hand, needs.options));
  return able.length > 0 ? able : fit;
}

function isEquipped(policy: SandboxPolicy, { drivers }: Offer, options: SandboxOptions): boolean {
  const driver = drivers.find(({ name }) => name === driverOf(policy, options));
  return !!driver && !driver.unavailable && (driver.shows_volumes || !options.volumes?.length);
}

/** Of those that fit, the one that has the smallest share of its capacity taken. */
export function choose<Hand extends Offer>(
  policy: SandboxPolicy,
  hands: readonly Hand[],
  needs: Needs,
  placed: ReadonlyMap<string | null, number>,
): Hand | NoHand {
  const fit = fitting(policy, hands, needs);
  if ("why" in fit) return fit;
  const share = ({ key, capacity }: Hand) => (placed.get(key) ?? 0) / capacity;
  const [emptiest] = fit.filter((hand) => share(hand) < 1).toSorted((a, b) => share(a) - share(b));
  return emptiest ?? { why: "every hand that fits it is full", full: fit.map(({ key }) => key) };
}
