import type { Fact } from "../protocol/entries.ts";
import type { Due, Effect } from "../session/actions.ts";
import type { Outcome } from "./world.ts";

type Perform = (effect: Due<Effect>, signal: AbortSignal, log: (fact: Fact) => Promise<void>) => Promise<Outcome[]>;
type Arrival = Outcome & { readonly thread: string };

interface Interim {
  readonly arrival: Arrival;
  readonly signal: AbortSignal;
  readonly goOn: () => void;
}

/** The effects that a brain has under way, side by side, and the one queue that their outcomes arrive in. */
export class Effects implements Disposable {
  readonly #perform: Perform;
  readonly #arrived: () => void;
  readonly #running = new Map<string, { effect: Due<Effect>; controller: AbortController }>();
  readonly #outcomes = new Map<string, () => Arrival[]>();
  /** Entries that running effects wait to have logged, and those of them that have been collected. */
  #interim: Interim[] = [];
  #collected: Interim[] = [];

  constructor(perform: Perform, arrived: () => void) {
    this.#perform = perform;
    this.#arrived = arrived;
  }

  /** Those whose outcome has yet to be collected. */
  get underWay(): Due<Effect>[] {
    return Array.from(this.#running.values(), ({ effect }) => effect);
  }

  /** After a commit: starts what is due and not running, and abandons what is running and no longer due. */
  reconcile(due: readonly Due<Effect>[]): void {
    const wanted = new Map(due.map((effect) => [`${effect.thread} ${keyOf(effect)}`, effect]));
    for (const [key, { controller }] of this.#running) {
      if (wanted.has(key)) continue;
      controller.abort();
      this.#running.delete(key);
      this.#outcomes.delete(key);
    }
    const { dropped = [], kept = [] } = Object.groupBy(this.#interim, ({ signal }) =>
      signal.aborted ? "dropped" : "kept",
    );
    this.#interim = kept;
    for (const { goOn } of [...this.#collected.splice(0), ...dropped]) goOn();
    for (const [key, effect] of wanted) if (!this.#running.has(key)) this.#start(key, effect);
  }

  /** The outcomes that have arrived. If an effect threw, so does this. */
  collect(): Arrival[] {
    const arrived = [...this.#outcomes];
    this.#outcomes.clear();
    for (const [key] of arrived) this.#running.delete(key);
    const interim = this.#interim.splice(0);
    this.#collected = [...this.#collected, ...interim];
    return [...interim.map(({ arrival }) => arrival), ...arrived.flatMap(([, outcome]) => outcome())];
  }

  [Symbol.dispose](): void {
    this.reconcile([]);
  }

  #start(key: string, effect: Due<Effect>): void {
    const controller = new AbortController();
    this.#running.set(key, { effect, controller });
    const arrive = (outcome: () => Arrival[]) => {
      if (controller.signal.aborted) return;
      this.#outcomes.set(key, outcome);
      this.#arrived();
    };
    const { signal } = controller;
    const log = (fact: Fact) =>
      new Promise<void>((goOn) => {
        if (signal.aborted) return goOn();
        this.#interim.push({ arrival: { fact, thread: effect.thread }, signal, goOn });
        this.#arrived();
      });
    this.#perform(effect, signal, log).then(
      (outcomes) => arrive(() => outcomes.map((outcome) => ({ ...outcome, thread: effect.thread }))),
      (error: unknown) =>
        arrive(() => {
          throw error;
        }),
    );
  }
}

function keyOf(effect: Effect): string {
  if (effect.type === "recall") return `recall ${effect.query}`;
  if (effect.type === "move" || effect.type === "interpret") return `${effect.type} ${effect.at}`;
  if (effect.type === "checkpoint") return `checkpoint ${effect.sandbox.id} ${effect.notBefore}`;
  if (effect.type === "list_tools" || effect.type === "read_cards" || effect.type === "withdraw") return effect.type;
  return `${effect.type} ${effect.type === "request" ? effect.request.id : effect.call.id}`;
}
