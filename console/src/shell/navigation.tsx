import { Badge, NavLink, Stack, Text } from "@mantine/core";
import { NavLink as RouterLink } from "react-router";
import { useCaller } from "../api/caller.ts";
import { useGet } from "../api/queries.ts";
import { count } from "../parts/format.ts";
import { isOpenTo, sections } from "./sections.ts";

export function Navigation({ onLeave }: { onLeave: () => void }) {
  const caller = useCaller();
  return Object.entries(sections).map(([group, all]) => {
    const shown = all.filter((section) => isOpenTo(caller, section));
    return (
      shown.length > 0 && (
        <Stack key={group} gap={2} my="xs" role="group" aria-label={group}>
          <Text size="xs" fw={600} c="dimmed" px="sm" mb={2} aria-hidden>
            {group}
          </Text>
          {shown.map(({ path, label, icon: Icon }) => (
            <NavLink
              key={path}
              component={RouterLink}
              to={path}
              label={label}
              leftSection={<Icon size={16} />}
              rightSection={path === "/approvals" && <Waiting />}
              onClick={onLeave}
              py={3}
              fw={500}
              bdrs="md"
            />
          ))}
        </Stack>
      )
    );
  });
}

function Waiting() {
  const total = useGet("/drover/v1/approvals", { query: { limit: 1 } }, { live: true }).data?.total;
  return total ? (
    <Badge color="orange" variant="filled" size="sm" radius="xl">
      {count(total)}
    </Badge>
  ) : null;
}
