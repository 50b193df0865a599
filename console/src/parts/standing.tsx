import { State } from "./facts.tsx";

const colors = {
  open: "gray",
  pending: "gray",
  idle: "gray",
  left: "gray",
  stopped: "gray",
  ended: "gray",
  interrupted: "gray",
  canceled: "gray",
  submitted: "gray",
  sending: "blue",
  working: "blue",
  claimed: "blue",
  planning: "blue",
  in_progress: "blue",
  running: "blue",
  evaluating: "blue",
  blocked: "yellow",
  draining: "yellow",
  sleeping: "yellow",
  waiting: "orange",
  max_iterations_reached: "orange",
  input_required: "orange",
  auth_required: "orange",
  unknown: "orange",
  ready: "green",
  connected: "green",
  completed: "green",
  satisfied: "green",
  unreachable: "orange",
  lost: "red",
  failed: "red",
  refused: "red",
  rejected: "red",
  unsent: "red",
};

/** How far a piece of work has come. */
export function Standing({ is }: { is: keyof typeof colors }) {
  return <State color={colors[is]}>{is.charAt(0).toUpperCase() + is.slice(1).replaceAll("_", " ")}</State>;
}
