import { Anchor, Badge, Box, Code, Group, Paper, Stack, Text } from "@mantine/core";
import type { Approval } from "drover/client";
import { ShieldAlert } from "lucide-react";
import { Link } from "react-router";
import { CallInput } from "../../parts/call.tsx";
import { Revealed } from "../../parts/revealed.tsx";
import { Time } from "../../parts/time.tsx";
import { Answers } from "./answers.tsx";
import { wishOf } from "./wish.ts";

interface CardProps {
  readonly approval: Approval;
  /** Names its session and agent, for where those are not plain from the page. */
  readonly withSession?: boolean;
  /** It has left the inbox, and only keeps its place on the screen. */
  readonly isGone?: boolean;
}

/** Something that a session wants of a person, with all that they need to decide, and the means to answer. */
export function ApprovalCard({ approval, withSession, isGone }: CardProps) {
  const { kind, session, agent, tool, input, during, created_at, expires_at } = approval;
  const wish = wishOf(approval);
  const edge = isGone ? "var(--mantine-color-default-border)" : "var(--mantine-color-orange-5)";
  return (
    <Paper component="article" aria-label={wish} p="md" miw={0} style={{ borderLeft: `3px solid ${edge}` }}>
      <Stack gap="sm" style={{ overflowWrap: "anywhere" }}>
        <Group justify="space-between" align="baseline" gap="xs">
          <Box miw={0}>
            <Text fw={600}>
              <Revealed>{wish}</Revealed>
            </Text>
            {withSession && (
              <Text size="sm" c="dimmed">
                <bdi>{agent.name}</bdi> in{" "}
                <Anchor component={Link} to={`/sessions/${session.id}`} inherit underline="always">
                  <bdi>{session.title ?? session.id}</bdi>
                </Anchor>
                {session.end_user && (
                  <>
                    , for <bdi>{session.end_user}</bdi>
                  </>
                )}
              </Text>
            )}
          </Box>
          <Text size="xs" c="dimmed">
            Asked <Time at={created_at} />
            {expires_at && (
              <>
                {" · expires "}
                <Time at={expires_at} />
              </>
            )}
          </Text>
        </Group>
        {kind === "question" ? (
          <Text style={{ whiteSpace: "pre-wrap" }}>
            <Revealed>{typeof input?.question === "string" ? input.question : ""}</Revealed>
          </Text>
        ) : (
          tool && input && <CallInput name={tool} input={input} />
        )}
        {during && (
          <Stack gap={4}>
            <Text size="sm" c="dimmed">
              The request is held, in the middle of this call:
            </Text>
            <CallInput name={during.tool} input={during.input} lines={8} />
          </Stack>
        )}
        <Grounds approval={approval} />
        <Answers approval={approval} isGone={isGone} />
      </Stack>
    </Paper>
  );
}

function Grounds({ approval: { rule, reason, marks } }: { approval: Approval }) {
  return (
    <>
      {rule && (
        <Text size="sm">
          <Text span inherit c="dimmed">
            Rule
          </Text>{" "}
          <Code>{rule}</Code> <Revealed>{sentenceOf(reason ?? "this tool always asks first")}</Revealed>
        </Text>
      )}
      {marks.length > 0 && (
        <Group gap={6} role="group" aria-label="Untrusted sources">
          <ShieldAlert size={15} color="var(--mantine-color-orange-text)" />
          <Text size="sm" c="dimmed">
            Untrusted sources
          </Text>
          {marks.map((mark) => (
            <Badge
              key={mark}
              color="orange"
              ff="monospace"
              fw={500}
              h="auto"
              styles={{ label: { whiteSpace: "normal" } }}
            >
              {mark}
            </Badge>
          ))}
        </Group>
      )}
    </>
  );
}

/** A reason may begin with the name of a tool or an argument, so its first letter stays as it is. */
const sentenceOf = (reason: string) => `— ${reason.replace(/\.$/, "")}.`;
