import type { Due, Effect } from "../session/actions.ts";
import type { Outcome } from "./world.ts";

type Perform = (effect: Due<Effect>, signal: AbortSignal) => Promise<Outcome[]>;
type Arrival = Outcome & { readonly thread: string };

/** The effects that a brain has under way, side by side, and the one queue that their outcomes arrive in. */
export class Effects implements Disposable {
  readonly #perform: Perform;
  readonly #arrived: () => void;
  readonly #running = new Map<string, AbortController>();
  readonly #outcomes = new Map<string, () => Arrival[]>();

  constructor(perform: Perform, arrived: () => void) {
    this.#perform = perform;
    this.#arrived = arrived;
  }

  /** Starts what is due and not running, and abandons what is running and no longer due. */
  reconcile(due: readonly Due<Effect>[]): void {
    const wanted = new Map(due.map((effect) => [`${effect.thread} ${keyOf(effect)}`, effect]));
    for (const [key, controller] of this.#running) {
      if (wanted.has(key)) continue;
      controller.abort();
      this.#running.delete(key);
      this.#outcomes.delete(key);
    }
    for (const [key, effect] of wanted) if (!this.#running.has(key)) this.#start(key, effect);
  }

  /** The outcomes that have arrived. If an effect threw, so does this. */
  collect(): Arrival[] {
    const arrived = [...this.#outcomes];
    this.#outcomes.clear();
    for (const [key] of arrived) this.#running.delete(key);
    return arrived.flatMap(([, outcome]) => outcome());
  }

  [Symbol.dispose](): void {
    this.reconcile([]);
  }

  #start(key: string, effect: Due<Effect>): void {
    const controller = new AbortController();
    this.#running.set(key, controller);
    const arrive = (outcome: () => Arrival[]) => {
      if (controller.signal.aborted) return;
      this.#outcomes.set(key, outcome);
      this.#arrived();
    };
    this.#perform(effect, controller.signal).then(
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
  if (effect.type === "list_tools" || effect.type === "withdraw") return effect.type;
  return `${effect.type} ${effect.type === "request" ? effect.request.id : effect.call.id}`;
}
