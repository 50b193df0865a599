import { Alert, AppShell, Box, Burger, Button, Group, ScrollArea } from "@mantine/core";
import { useDisclosure } from "@mantine/hooks";
import { ModalsProvider } from "@mantine/modals";
import { Unplug } from "lucide-react";
import { useRef } from "react";
import { Navigate, Outlet, useLocation } from "react-router";
import { CallerContext } from "../api/caller.ts";
import { isUnreachable, useChange, useGet } from "../api/queries.ts";
import { isSignedIn, signOut } from "../api/sign-in.ts";
import { Loaded } from "../parts/states.tsx";
import { Account } from "./account.tsx";
import { Brand } from "./brand.tsx";
import { Navigation } from "./navigation.tsx";

export function Shell() {
  const { pathname, search } = useLocation();
  return isSignedIn() ? <SignedIn /> : <Navigate replace to="/sign-in" state={{ from: pathname + search }} />;
}

function SignedIn() {
  // This is also how every page learns that the server has gone, or that the sign-in has ended.
  const caller = useGet("/drover/v1/caller", {}, { live: true });
  const [isMenuOpen, menu] = useDisclosure();
  const main = useRef<HTMLElement>(null);
  const leave = useChange(signOut, { quiet: true });
  if (!caller.data)
    return (
      <Box component="main" p="xl" maw={640} mx="auto">
        <Loaded query={caller}>{() => null}</Loaded>
        {caller.error && (
          <Button variant="default" mt="md" onClick={() => leave.mutate()}>
            Sign out
          </Button>
        )}
      </Box>
    );

  return (
    <CallerContext value={caller.data}>
      <ModalsProvider>
        <Button className="skip-link" onClick={() => main.current?.focus()}>
          Skip to the page
        </Button>
        <AppShell
          header={{ height: { base: 52, sm: 0 } }}
          navbar={{ width: 216, breakpoint: "sm", collapsed: { mobile: !isMenuOpen } }}
        >
          <AppShell.Header hiddenFrom="sm">
            <Group h="100%" px="md" gap="sm">
              <Burger
                opened={isMenuOpen}
                onClick={menu.toggle}
                size="sm"
                aria-label="Menu"
                aria-expanded={isMenuOpen}
              />
              <Brand />
            </Group>
          </AppShell.Header>
          <AppShell.Navbar bg="var(--surface)" aria-label="Sections" visibleFrom={isMenuOpen ? undefined : "sm"}>
            <AppShell.Section p="md" visibleFrom="sm">
              <Brand />
            </AppShell.Section>
            <AppShell.Section grow component={ScrollArea} px="xs">
              <Navigation onLeave={menu.close} />
            </AppShell.Section>
            <AppShell.Section p="xs">
              <Account />
            </AppShell.Section>
          </AppShell.Navbar>
          <AppShell.Main ref={main} tabIndex={-1} h="100dvh" display="flex" style={{ flexDirection: "column" }}>
            {isUnreachable(caller.error) && (
              <Alert color="yellow" radius={0} py="xs" icon={<Unplug size={16} />} style={{ flex: "none" }}>
                The server cannot be reached. This page goes on by itself when it is back.
              </Alert>
            )}
            <Outlet />
          </AppShell.Main>
        </AppShell>
      </ModalsProvider>
    </CallerContext>
  );
}
