import { keyRoutes } from "./keys.ts";
import { tenantRoutes } from "./tenants.ts";

export const identityRoutes = [...keyRoutes, ...tenantRoutes];
