import { cautioned } from "../exposure.ts";
import { noted, type ThreadState } from "../state.ts";

/** Drover's word gives the turn more to do. It may quote other threads, so `state` has their marks already. */
export function prodded(state: ThreadState, text: string): Pick<ThreadState, "history" | "turn"> {
  return {
    ...noted(state, cautioned(`[From the runtime] ${text}`, state.exposure.marks)),
    turn: { ...state.turn, owed: true, ending: null, moves: 0, recent: [] },
  };
}
