import { approvalRoutes } from "./approvals.ts";
import { delegationRoutes } from "./delegations.ts";
import { overviewRoutes } from "./overview.ts";
import { searchRoutes } from "./sessions.ts";

/** The views across sessions. */
export const watchingRoutes = [...searchRoutes, ...approvalRoutes, ...delegationRoutes, ...overviewRoutes];
