import { Button, NumberInput, SimpleGrid, Stack, Title } from "@mantine/core";
import type { Session } from "drover/client";
import { useState } from "react";
import { useChange } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Failure } from "../../parts/states.tsx";
import { dollarsIn } from "./usage.ts";

const allowances = { tokens: "Tokens", steps: "Steps", tool_calls: "Tool calls", active_seconds: "Active seconds" };
type Allowance = keyof typeof allowances;

/** What a session may use in its whole life. Raising a limit that it has reached lets it go on. */
export function Limits({ session, mayChange }: { session: Session; mayChange: boolean }) {
  const [edits, setEdits] = useState<Partial<Record<Allowance | "budget", number | string>>>({});
  const save = useChange(
    () => {
      const { budget, ...limits } = edits;
      const max_list_cost = { amount: `${Math.round(Number(budget) * 100)}`, currency: "USD" } as const;
      const given = Object.entries(limits).map(([name, value]) => [name, value === "" ? null : Number(value)] as const);
      return drover.post("/v1/sessions/:session", {
        params: { session: session.id },
        body: {
          ...(budget !== undefined && { budget: budget === "" ? null : { type: "limit", max_list_cost } }),
          drover: { limits: Object.fromEntries(given) },
        },
      });
    },
    { done: "The limits were saved.", onDone: () => setEdits({}), quiet: true },
  );
  const field = (name: keyof typeof edits, present: number | null | undefined) => ({
    value: edits[name] ?? present ?? "",
    onChange: (value: number | string) => setEdits({ ...edits, [name]: value }),
    placeholder: "No limit",
    size: "xs",
    readOnly: !mayChange,
    allowNegative: false,
    hideControls: true,
    thousandSeparator: ",",
  });

  return (
    <Stack
      component="form"
      gap="xs"
      onSubmit={(event) => {
        event.preventDefault();
        save.mutate();
      }}
    >
      <Title order={3}>Limits</Title>
      <SimpleGrid cols={2} spacing="xs">
        {session.budget && (
          <NumberInput
            label="Budget"
            prefix="$"
            decimalScale={2}
            {...field("budget", dollarsIn(session.budget.max_list_cost))}
          />
        )}
        {(Object.keys(allowances) as Allowance[]).map((name) => (
          <NumberInput
            key={name}
            label={allowances[name]}
            allowDecimal={false}
            {...field(name, session.drover.limits[name])}
          />
        ))}
      </SimpleGrid>
      {save.error && <Failure error={save.error} />}
      {Object.keys(edits).length > 0 && (
        <Button type="submit" size="xs" ml="auto" loading={save.isPending}>
          Save the limits
        </Button>
      )}
    </Stack>
  );
}
