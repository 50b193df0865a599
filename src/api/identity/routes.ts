import type { Route } from "../route.ts";

export const identityRoutes: Route[] = [];
