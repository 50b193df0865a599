import { Fragment, type ReactNode } from "react";
import classes from "./pairs.module.css";
import { Revealed } from "./revealed.tsx";

export type Pair = readonly [name: string, value: ReactNode];

/** Values beside their names, for a narrow pane. */
export function Pairs({ of }: { of: readonly Pair[] }) {
  return (
    <dl className={classes.pairs}>
      {of.map(([name, value], index) => (
        <Fragment key={index}>
          <dt>{name}</dt>
          <dd>{typeof value === "string" ? <Revealed>{value}</Revealed> : value}</dd>
        </Fragment>
      ))}
    </dl>
  );
}
