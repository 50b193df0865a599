import { Menu, NavLink, useMantineColorScheme } from "@mantine/core";
import { ChevronsUpDown, CircleUser, LogOut } from "lucide-react";
import { useCaller } from "../api/caller.ts";
import { useChange, useList } from "../api/queries.ts";
import { chooseTenant, signOut } from "../api/sign-in.ts";

const schemes = { auto: "As the system", light: "Light", dark: "Dark" } as const;

export function Account() {
  const { name, tenant, operator } = useCaller();
  const { colorScheme, setColorScheme } = useMantineColorScheme();
  const tenants = useList("/drover/v1/tenants", { query: { limit: 100 } }, { enabled: operator }).data ?? [];
  const others = [...new Set(["default", ...tenants.map(({ id }) => id)])];
  const leave = useChange(signOut, { quiet: true });

  return (
    <Menu position="top-start" width="target">
      <Menu.Target>
        <NavLink
          component="button"
          label={name}
          description={`Tenant ${tenant}`}
          leftSection={<CircleUser size={18} />}
          rightSection={<ChevronsUpDown size={14} />}
          noWrap
          bdrs="md"
        />
      </Menu.Target>
      <Menu.Dropdown mah="70dvh" style={{ overflowY: "auto" }}>
        {operator && others.length > 1 && (
          <Menu.RadioGroup value={tenant} onChange={chooseTenant}>
            <Menu.Label>Tenant</Menu.Label>
            {others.map((id) => (
              <Menu.RadioItem key={id} value={id}>
                {id}
              </Menu.RadioItem>
            ))}
          </Menu.RadioGroup>
        )}
        <Menu.RadioGroup value={colorScheme} onChange={(value) => setColorScheme(value as keyof typeof schemes)}>
          <Menu.Label>Theme</Menu.Label>
          {Object.entries(schemes).map(([value, label]) => (
            <Menu.RadioItem key={value} value={value}>
              {label}
            </Menu.RadioItem>
          ))}
        </Menu.RadioGroup>
        <Menu.Divider />
        <Menu.Item leftSection={<LogOut size={14} />} onClick={() => leave.mutate()}>
          Sign out
        </Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}
