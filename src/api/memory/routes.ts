import { memoriesRoutes } from "./memories.ts";
import { searchRoute } from "./search.ts";
import { storeRoutes } from "./stores.ts";
import { versionRoutes } from "./versions.ts";

export const memoryRoutes = [...storeRoutes, ...memoriesRoutes, ...versionRoutes, searchRoute];
