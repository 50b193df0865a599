import { route } from "../route.ts";

export const masterKeyRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/master_key",
    summary: "Say which master key is in use",
    handle: ({ vaults }) => vaults.keyring.describe(),
  }),
  route({
    method: "POST",
    path: "/drover/v1/master_key/rotate",
    summary: "Rotate the master key",
    handle: ({ vaults, now }) => vaults.keyring.rotate(now),
  }),
];
