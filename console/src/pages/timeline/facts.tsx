import { Stack, Text } from "@mantine/core";
import { Fragment, type ReactNode } from "react";
import { Revealed } from "../../parts/revealed.tsx";
import classes from "./timeline.module.css";

/** Those with no value are left out. */
export function Facts({ facts }: { facts: Readonly<Record<string, ReactNode>> }) {
  return (
    <dl className={classes.facts}>
      {Object.entries(facts)
        .filter(([, value]) => Boolean(value))
        .map(([name, value]) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{typeof value === "string" ? <Revealed>{value}</Revealed> : value}</dd>
          </Fragment>
        ))}
    </dl>
  );
}

export function Labelled({ label, children }: { label: ReactNode; children: ReactNode }) {
  return (
    <Stack gap={4} miw={0}>
      <Text component="div" size="xs" fw={600} c="dimmed">
        {label}
      </Text>
      {children}
    </Stack>
  );
}
