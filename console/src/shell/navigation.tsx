import { NavLink, Stack, Text } from "@mantine/core";
import { NavLink as RouterLink } from "react-router";
import { useCaller } from "../api/caller.ts";
import { sections } from "./sections.ts";

export function Navigation({ onLeave }: { onLeave: () => void }) {
  const { scopes } = useCaller();
  return Object.entries(sections).map(([group, all]) => {
    const shown = all.filter(({ scope }) => scopes.includes(scope));
    return (
      shown.length > 0 && (
        <Stack key={group} gap={2} my="sm" role="group" aria-label={group}>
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
              onClick={onLeave}
              py={5}
              fw={500}
              bdrs="md"
            />
          ))}
        </Stack>
      )
    );
  });
}
