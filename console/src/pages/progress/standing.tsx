import { State } from "../../parts/facts.tsx";

const colors = {
  open: "gray",
  pending: "gray",
  stopped: "gray",
  ended: "gray",
  interrupted: "gray",
  claimed: "blue",
  planning: "blue",
  in_progress: "blue",
  running: "blue",
  evaluating: "blue",
  blocked: "yellow",
  sleeping: "yellow",
  waiting: "orange",
  max_iterations_reached: "orange",
  completed: "green",
  satisfied: "green",
  failed: "red",
};

/** How far a task, a step, a run or an outcome has come. */
export function Standing({ is }: { is: keyof typeof colors }) {
  return <State color={colors[is]}>{is.charAt(0).toUpperCase() + is.slice(1).replaceAll("_", " ")}</State>;
}
