import type { Route } from "../route.ts";
import { keyRoutes } from "./keys.ts";
import { tenantRoutes } from "./tenants.ts";

export const identityRoutes: readonly Route[] = [...keyRoutes, ...tenantRoutes];
