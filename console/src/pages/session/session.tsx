import { Box, Tabs } from "@mantine/core";
import type { Session } from "drover/client";
import { ChartGantt, FolderOpen, ListChecks, MessagesSquare, Network } from "lucide-react";
import { lazy, Suspense } from "react";
import { Navigate, useNavigate, useParams } from "react-router";
import { isUnreachable } from "../../api/queries.ts";
import { useAddress } from "../../parts/address.ts";
import { Page } from "../../parts/page.tsx";
import { Loaded, Loading } from "../../parts/states.tsx";
import { trackedIn } from "../progress/tracked.ts";
import { hasThreads } from "../threads/threads.ts";
import { Conversation } from "./conversation.tsx";
import { Header } from "./header.tsx";
import classes from "./session.module.css";
import { useFeed } from "./use-feed.ts";

export default function SessionPage() {
  const { id = "", tab } = useParams();
  const thread = useAddress<"thread">().get("thread");
  return <Frame key={`${id} ${thread}`} id={id} thread={thread} tab={tab ?? "conversation"} />;
}

const tabs = [
  { value: "conversation", label: "Conversation", icon: MessagesSquare, Panel: undefined },
  {
    value: "threads",
    label: "Threads",
    icon: Network,
    Panel: lazy(() => import("../threads/tree.tsx")),
    appliesTo: hasThreads,
  },
  {
    value: "progress",
    label: "Progress",
    icon: ListChecks,
    Panel: lazy(() => import("../progress/progress.tsx")),
    appliesTo: (session: Session) => trackedIn(session).length > 0,
  },
  { value: "timeline", label: "Timeline", icon: ChartGantt, Panel: lazy(() => import("../timeline/timeline.tsx")) },
  { value: "files", label: "Files", icon: FolderOpen, Panel: lazy(() => import("../files/files.tsx")) },
];

function Frame({ id, thread, tab }: { id: string; thread: string | undefined; tab: string }) {
  const navigate = useNavigate();
  const [feed, query] = useFeed(id, thread);
  const { data: view, error } = query;
  const shown = tabs.find(({ value }) => value === tab);
  if (!shown) return <Navigate replace to={`/sessions/${id}`} />;
  if (!view || (error && !isUnreachable(error)))
    return (
      <Page title="Session" parent={{ to: "/sessions", label: "Sessions" }}>
        <Loaded query={query}>{() => null}</Loaded>
      </Page>
    );

  return (
    <Tabs
      className={classes.frame}
      value={tab}
      onChange={(value) => void navigate(`/sessions/${id}${value === "conversation" ? "" : `/${value}`}`)}
    >
      <Header view={view} />
      <Tabs.List px={{ base: "xs", sm: "md" }} aria-label="Views of the session">
        {tabs
          .filter((each) => each === shown || (each.appliesTo?.(view.session) ?? true))
          .map(({ value, label, icon: Icon }) => (
            <Tabs.Tab key={value} value={value} leftSection={<Icon size={14} />} fw={500}>
              {label}
            </Tabs.Tab>
          ))}
      </Tabs.List>
      <Tabs.Panel value={tab} className={classes.frame}>
        <Suspense
          key={tab}
          fallback={
            <Box p="md">
              <Loading />
            </Box>
          }
        >
          {shown.Panel ? (
            <shown.Panel session={view.session} />
          ) : (
            <Conversation feed={feed} view={view} isPrimary={!thread} />
          )}
        </Suspense>
      </Tabs.Panel>
    </Tabs>
  );
}
