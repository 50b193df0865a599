import type { Route } from "../route.ts";
import { credentialRoutes } from "./credentials.ts";
import { masterKeyRoutes } from "./master-key.ts";
import { ownRoutes } from "./vaults.ts";

export const vaultRoutes: Route[] = [...ownRoutes, ...credentialRoutes, ...masterKeyRoutes];
