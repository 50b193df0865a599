import { credentialRoutes } from "./credentials.ts";
import { masterKeyRoutes } from "./master-key.ts";
import { ownRoutes } from "./vaults.ts";

export const vaultRoutes = [...ownRoutes, ...credentialRoutes, ...masterKeyRoutes];
