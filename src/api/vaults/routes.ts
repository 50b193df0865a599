import type { Route } from "../route.ts";

export const vaultRoutes: Route[] = [];
