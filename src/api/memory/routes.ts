import type { Route } from "../route.ts";

export const memoryRoutes: readonly Route[] = [];
