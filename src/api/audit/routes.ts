import { blockRoutes } from "./blocks.ts";
import { erasureRoutes } from "./erasures.ts";
import { trailRoutes } from "./trail.ts";

export const auditRoutes = [...trailRoutes, ...blockRoutes, ...erasureRoutes];
