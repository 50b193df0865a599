import { setTimeout } from "node:timers/promises";
import type { Cluster } from "../cluster/cluster.ts";
import type { Node } from "../cluster/nodes.ts";
import type { Dice } from "./dice.ts";
import type { Relay } from "./relay.ts";

export interface Stage extends Pick<Cluster, "postgres" | "s3" | "nodes"> {
  readonly relays: readonly Relay[];
  /** The longest that a step takes when all is well. */
  readonly stepMs: number;
  /** Resolves once every session has had two more results, or after a minute. */
  readonly progress: () => Promise<void>;
}

/** Breaks one thing, and has mended it by the time that it resolves. */
type Fault = (stage: Stage, dice: Dice) => Promise<void>;

/** By this long after a node's death or freezing, another has its work. */
const takeoverMs = 15_000;

async function freeze(node: Pick<Node, "signal">, ms: number): Promise<void> {
  node.signal("SIGSTOP");
  await setTimeout(ms);
  node.signal("SIGCONT");
}

/** As a supervisor would. */
async function start(part: { start(): Promise<unknown> }, triesLeft = 5): Promise<void> {
  await part.start().catch((error: unknown) => (triesLeft > 1 ? start(part, triesLeft - 1) : Promise.reject(error)));
}

async function restart(part: { start(): Promise<unknown> }, stopped: Promise<unknown>, downMs: number): Promise<void> {
  await stopped;
  await setTimeout(downMs);
  await start(part);
}

/** The lanes run side by side, so their faults overlap. Within a lane, one is mended before the next. */
const lanes = {
  servers: {
    /** Its last requests to the hands arrive only after another server has made them too. */
    async "kill a server"({ nodes, relays, stepMs, progress }, dice) {
      const server = dice.pick(nodes.servers);
      for (const relay of relays) relay.delay();
      await setTimeout(Math.min(stepMs, 2000));
      await server.stop("SIGKILL");
      await setTimeout(100);
      const late = relays.map((relay) => relay.resume());
      await setTimeout(dice.between(0, 4000));
      await Promise.all([start(server), progress()]);
      // A hand is told to forget a call a second after its result is logged.
      await setTimeout(2000);
      for (const deliver of late) deliver();
    },
    /** It thaws in the belief that its sessions are still its own. */
    "freeze a server": ({ nodes }, dice) => freeze(dice.pick(nodes.servers), takeoverMs),
    "drain a server"({ nodes }, dice) {
      const server = dice.pick(nodes.servers);
      return restart(server, server.stop("SIGTERM"), 0);
    },
  },
  hands: {
    "kill a hand"({ nodes }, dice) {
      const hand = dice.pick(nodes.hands);
      return restart(hand, hand.stop("SIGKILL"), dice.between(0, 3000));
    },
    "kill a hand for long"({ nodes }, dice) {
      const hand = dice.pick(nodes.hands);
      return restart(hand, hand.stop("SIGKILL"), takeoverMs + dice.between(0, 5000));
    },
    "freeze a hand": ({ nodes }, dice) => freeze(dice.pick(nodes.hands), dice.between(2000, 2 * takeoverMs)),
  },
  storage: {
    "restart PostgreSQL": ({ postgres }, dice) => restart(postgres, postgres.stop("SIGINT"), dice.between(0, 3000)),
    "crash PostgreSQL": ({ postgres }, dice) => restart(postgres, postgres.stop("SIGQUIT"), dice.between(0, 3000)),
    "freeze S3": ({ s3 }, dice) => freeze(s3, dice.between(3000, 10_000)),
    "stop S3": ({ s3 }, dice) => restart(s3, s3.stop("SIGTERM"), dice.between(0, 3000)),
  },
} satisfies Record<string, Record<string, Fault>>;

export type FaultName = { [Lane in keyof typeof lanes]: keyof (typeof lanes)[Lane] }[keyof typeof lanes];

export const faultNames = Object.values(lanes).flatMap((lane) => Object.keys(lane) as FaultName[]);

export interface Havoc {
  readonly faults: readonly FaultName[];
  /** Each fault happens once in any case. After that, new ones begin until this many have passed. */
  readonly seconds: number;
  readonly dice: (name: string) => Dice;
  readonly say: (line: string) => void;
}

/** Returns the faults in the order that they began. */
export async function wreak(stage: Stage, { faults, seconds, dice: diceOf, say }: Havoc): Promise<FaultName[]> {
  await stage.progress();
  const end = Date.now() + seconds * 1000;
  const begun: FaultName[] = [];
  async function run([name, lane]: [string, Partial<Record<FaultName, Fault>>]): Promise<void> {
    const dice = diceOf(name);
    const own = faults.filter((fault) => fault in lane);
    for (let round = 0; own.length > 0; round++) {
      for (const fault of dice.shuffled(own)) {
        if (round > 0 && Date.now() > end) return;
        await setTimeout(dice.between(stage.stepMs, 3 * stage.stepMs));
        begun.push(fault);
        say(fault);
        await lane[fault]?.(stage, dice);
      }
    }
  }
  // All lanes end before a failure is thrown, so that none starts a process while the cluster is being stopped.
  for (const outcome of await Promise.allSettled(Object.entries(lanes).map(run)))
    if (outcome.status === "rejected") throw outcome.reason;
  return begun;
}
