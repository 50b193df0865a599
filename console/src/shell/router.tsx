import type { ComponentType } from "react";
import { createHashRouter, type RouteObject } from "react-router";
import { SignInPage } from "../pages/sign-in/sign-in.tsx";
import { Broken, NotFound } from "./broken.tsx";
import { Home } from "./home.tsx";
import { Shell } from "./shell.tsx";

/** Each page is fetched when it is first opened. */
const pages: Record<string, () => Promise<{ default: ComponentType }>> = {
  // Getting started
  "/start": () => import("../pages/start/start.tsx"),
  // Across sessions
  "/sessions": () => import("../pages/sessions/sessions.tsx"),
  "/approvals": () => import("../pages/approvals/approvals.tsx"),
  "/overview": () => import("../pages/overview/overview.tsx"),
  // A session
  "/sessions/:id/:tab?": () => import("../pages/session/session.tsx"),
  // Building
  "/agents": () => import("../pages/agents/list.tsx"),
  "/agents/new": () => import("../pages/agents/new.tsx"),
  "/agents/:id": () => import("../pages/agents/agent.tsx"),
  "/agents/:id/edit": () => import("../pages/agents/edit.tsx"),
  "/deployments": () => import("../pages/deployments/list.tsx"),
  "/deployments/new": () => import("../pages/deployments/new.tsx"),
  "/deployments/:id": () => import("../pages/deployments/deployment.tsx"),
  "/deployments/:id/edit": () => import("../pages/deployments/edit.tsx"),
  "/environments": () => import("../pages/environments/list.tsx"),
  "/environments/new": () => import("../pages/environments/new.tsx"),
  "/environments/:id": () => import("../pages/environments/environment.tsx"),
  "/environments/:id/edit": () => import("../pages/environments/edit.tsx"),
  "/vaults": () => import("../pages/vaults/list.tsx"),
  "/vaults/:id": () => import("../pages/vaults/vault.tsx"),
  "/memory": () => import("../pages/memory/list.tsx"),
  "/memory/:store": () => import("../pages/memory/store.tsx"),
  "/memory/:store/new": () => import("../pages/memory/new.tsx"),
  "/memory/:store/:memory": () => import("../pages/memory/memory.tsx"),
  "/memory/:store/:memory/edit": () => import("../pages/memory/edit.tsx"),
  "/skills": () => import("../pages/skills/list.tsx"),
  "/skills/:id": () => import("../pages/skills/skill.tsx"),
  // Connecting
  "/published": () => import("../pages/published/published.tsx"),
  "/instances": () => import("../pages/instances/list.tsx"),
  "/delegations": () => import("../pages/delegations/list.tsx"),
  // Operating
  "/sandboxes": () => import("../pages/sandboxes/list.tsx"),
  "/keys": () => import("../pages/keys/list.tsx"),
  "/quotas": () => import("../pages/quotas/quotas.tsx"),
  "/nodes": () => import("../pages/nodes/nodes.tsx"),
  "/webhooks": () => import("../pages/webhooks/list.tsx"),
  "/webhooks/:id": () => import("../pages/webhooks/endpoint.tsx"),
  "/audit": () => import("../pages/audit/trail.tsx"),
  "/blocks": () => import("../pages/blocks/list.tsx"),
};

const lazily = ([path, load]: [string, (typeof pages)[string]]): RouteObject => ({
  path,
  lazy: async () => ({ Component: (await load()).default }),
});

export const router = createHashRouter([
  { path: "/sign-in", Component: SignInPage },
  {
    Component: Shell,
    HydrateFallback: () => null,
    children: [
      {
        ErrorBoundary: Broken,
        children: [
          { index: true, Component: Home },
          ...Object.entries(pages).map(lazily),
          { path: "*", Component: NotFound },
        ],
      },
    ],
  },
]);
