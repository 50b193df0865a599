import { Box, Button, Center, Code, Paper, PasswordInput, Stack, Text, Title } from "@mantine/core";
import { useMutation } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { Link, useLocation, useNavigate, useSearchParams } from "react-router";
import { queries, useGet } from "../../api/queries.ts";
import { isSignedIn, signIn } from "../../api/sign-in.ts";
import { Failure, Loading } from "../../parts/states.tsx";
import { Brand } from "../../shell/brand.tsx";

export function SignInPage() {
  const navigate = useNavigate();
  const { from = "/" } = (useLocation().state ?? {}) as { from?: string };
  const code = useSearchParams()[0].get("code");
  const [key, setKey] = useState("");
  const enter = () => {
    queries.clear();
    void navigate(from, { replace: true });
  };
  const attempt = useMutation({ mutationFn: signIn, onSuccess: enter });
  // Anyone can make a link, and a model can show one. It must not change unasked whose key and tenant this browser has.
  const wouldReplace = !!code && isSignedIn() && attempt.isIdle;
  const tried = useRef<string>(null);
  useEffect(() => {
    if (code && !isSignedIn() && tried.current !== code) attempt.mutate((tried.current = code));
  });

  return (
    <Center component="main" mih="100dvh" p="md" bg="var(--surface)">
      <title>Sign in · Drover</title>
      <Stack w="100%" maw={400} gap="lg">
        <Box mx="auto">
          <Brand />
        </Box>
        {wouldReplace ? (
          <Replacing onReplace={() => attempt.mutate(code)} />
        ) : (
          <Paper
            component="form"
            p="xl"
            shadow="xs"
            onSubmit={(event) => {
              event.preventDefault();
              attempt.mutate(key.trim());
            }}
          >
            <Stack>
              <Title>Sign in</Title>
              {attempt.error && <Failure error={attempt.error} title="You are not signed in" />}
              <PasswordInput
                label="Your API key"
                description="What you approve or change is recorded under this key's name."
                placeholder="drv_…"
                autoComplete="current-password"
                value={key}
                onChange={(event) => setKey(event.currentTarget.value)}
                required
                withAsterisk={false}
                autoFocus
              />
              <Button type="submit" loading={attempt.isPending}>
                Sign in
              </Button>
            </Stack>
          </Paper>
        )}
        <Text size="sm" c="dimmed" ta="center">
          If you run this server, <Code>drover console</Code> prints a link that signs you in.
        </Text>
      </Stack>
    </Center>
  );
}

/** If the present sign-in has ended, asking for its name forgets it, and the link is then used at once. */
function Replacing({ onReplace }: { onReplace: () => void }) {
  const caller = useGet("/drover/v1/caller", {});
  if (caller.isPending) return <Loading />;
  return (
    <Paper p="xl" shadow="xs">
      <Stack>
        <Title>You are signed in</Title>
        <Text size="sm">With this link you would work under the key of whoever made it, and in their tenant.</Text>
        <Button component={Link} to="/" replace>
          Go on as {caller.data?.name ?? "before"}
        </Button>
        <Button variant="default" onClick={onReplace}>
          Sign in with the link
        </Button>
      </Stack>
    </Paper>
  );
}
