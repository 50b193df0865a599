import { Button, NativeSelect, Stack, Text } from "@mantine/core";
import { modals } from "@mantine/modals";
import type { ItemOf } from "drover/client";
import { Send } from "lucide-react";
import { useChange, useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { useAddress } from "../../parts/address.ts";
import { Named, State } from "../../parts/facts.tsx";
import { duration } from "../../parts/format.ts";
import { Listing, Rows } from "../../parts/listing.tsx";
import { Section } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import type { Endpoint } from "./dialogs.tsx";

const path = "/drover/v1/webhook_endpoints/:endpoint/deliveries";
type Delivery = ItemOf<typeof path>;

const statuses = [
  { value: "pending", label: "Pending", color: "yellow" },
  { value: "succeeded", label: "Succeeded", color: "green" },
  { value: "failed", label: "Failed", color: "red" },
] as const;

const looksOf = (status: string | undefined) => statuses.find(({ value }) => value === status);

export function Deliveries({ endpoint: { id, enabled, deliveries } }: { endpoint: Endpoint }) {
  const address = useAddress<"status">();
  const status = looksOf(address.get("status"))?.value;
  const params = { endpoint: id };
  const replayAll = useChange(() => drover.post("/drover/v1/webhook_endpoints/:endpoint/replay", { params }), {
    done: "The failed deliveries are being sent again.",
  });
  const actionsOn = (delivery: Delivery) => [
    { label: "Details", run: () => showDelivery(delivery) },
    enabled && {
      label: delivery.status === "pending" ? "Send now" : "Replay",
      run: () => drover.post(`${path}/:delivery/replay`, { params: { ...params, delivery: delivery.id } }),
    },
  ];
  return (
    <Section
      title="Deliveries"
      actions={
        <>
          {enabled && deliveries.failed > 0 && (
            <Button variant="default" size="xs" loading={replayAll.isPending} onClick={() => replayAll.mutate()}>
              Replay all failed
            </Button>
          )}
          <NativeSelect
            aria-label="Status"
            size="xs"
            data={[{ value: "", label: "Any status" }, ...statuses.map(({ value, label }) => ({ value, label }))]}
            value={status ?? ""}
            onChange={({ currentTarget }) => address.set("status", currentTarget.value)}
          />
        </>
      }
    >
      <Listing
        label="Deliveries"
        query={useList(path, { params, query: { status } }, { live: true, steady: true })}
        keyOf={(delivery) => delivery.id}
        empty={<Empty icon={Send} title={status ? `No ${status} deliveries` : "Nothing has been sent"} />}
        columns={[
          { title: "Event", cell: ({ event: { data } }) => <Named name={data.type} about={data.id} /> },
          { title: "Status", cell: statusOf },
          { title: "Last attempt", cell: ({ attempts }) => outcomeOf(attempts.at(-1)), from: "sm" },
          { title: "Attempts", cell: ({ attempts }) => attempts.length, numeric: true, from: "md" },
          { title: "Created", cell: ({ created_at }) => <Time at={created_at} />, from: "md" },
          { cell: (delivery) => <Actions inRow on={delivery.event.data.type} actions={actionsOn(delivery)} /> },
        ]}
      />
    </Section>
  );
}

function statusOf({ status, attempts, next_attempt_at }: Delivery) {
  const looks = looksOf(status);
  return (
    <>
      <State color={looks?.color}>{looks?.label}</State>
      {next_attempt_at && attempts.length > 0 && (
        <Text size="xs" c="dimmed">
          Retry <Time at={next_attempt_at} />
        </Text>
      )}
    </>
  );
}

function outcomeOf(attempt: Delivery["attempts"][number] | undefined) {
  return attempt && (attempt.error ?? `the endpoint answered ${attempt.http_status}`);
}

function showDelivery({ event, attempts }: Delivery): void {
  modals.open({
    title: event.data.type,
    size: "lg",
    children: (
      <Stack>
        <Verbatim value={event} />
        {attempts.length > 0 && (
          <Rows
            label="Attempts"
            items={attempts.toReversed()}
            keyOf={({ at }) => at}
            columns={[
              { title: "Attempt", cell: ({ at }) => <Time at={at} exactly /> },
              { title: "Outcome", cell: outcomeOf },
              { title: "Took", cell: ({ duration_ms }) => duration(duration_ms), numeric: true, from: "sm" },
            ]}
          />
        )}
      </Stack>
    ),
  });
}
