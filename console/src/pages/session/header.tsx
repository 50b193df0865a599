import { Anchor, Group, Stack, Text, Title } from "@mantine/core";
import { Bot, GitFork } from "lucide-react";
import { Link } from "react-router";
import { useMay } from "../../api/caller.ts";
import { count, dollars, duration } from "../../parts/format.ts";
import { Marks } from "../../parts/marks.tsx";
import { Status } from "../../parts/status.tsx";
import { Controls } from "./controls.tsx";
import type { View } from "./feed.ts";
import { originPath } from "./paths.ts";
import classes from "./session.module.css";
import { dollarsIn, tokensOf } from "./usage.ts";

export function Header({ view }: { view: View }) {
  const { session } = view;
  const { agent, usage, budget, drover } = session;
  const title = session.title ?? "Untitled session";
  const tokens = tokensOf(session);
  const mayReadAgents = useMay("agents:read");
  return (
    <Group component="header" className={classes.header} justify="space-between" gap="xs">
      <title>{`${title} · Drover`}</title>
      <Stack gap={4} flex="1 1 360px" miw={0}>
        <Group gap="sm" wrap="nowrap">
          <Title size="h2" lineClamp={1} title={title} style={{ overflowWrap: "anywhere" }}>
            {title}
          </Title>
          <Group flex="none" role="status" aria-label="Status">
            <Status session={session} />
          </Group>
        </Group>
        <div className={classes.facts}>
          <span>
            <Bot size={14} />
            {mayReadAgents ? (
              <Anchor component={Link} to={`/agents/${agent.id}`} inherit truncate>
                {agent.name}
              </Anchor>
            ) : (
              <Text span inherit truncate>
                {agent.name}
              </Text>
            )}
          </span>
          <Text span inherit visibleFrom="sm">
            {agent.model.id}
          </Text>
          <span>
            {count(tokens.input)} tokens in, {count(tokens.output)} out
          </span>
          <span>
            {dollars(dollarsIn(usage.list_cost))}
            {budget && ` of ${dollars(dollarsIn(budget.max_list_cost))}`}
          </span>
          <Text span inherit visibleFrom="sm">
            {duration(usage.active_seconds * 1000)} active
          </Text>
          {drover.forked_from && (
            <span>
              <GitFork size={14} />
              <Anchor component={Link} to={originPath(drover.forked_from)} inherit>
                Forked from another session
              </Anchor>
            </span>
          )}
          {drover.marks.length > 0 && <Marks marks={drover.marks} />}
        </div>
      </Stack>
      <Controls view={view} />
    </Group>
  );
}
