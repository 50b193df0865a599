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
  // A session
  "/sessions/:id/:tab?": () => import("../pages/session/session.tsx"),
  // Building
  // Operating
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
