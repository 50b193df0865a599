import { ApiError } from "../../protocol/errors.ts";
import type { Caller } from "../../store/identity/keys.ts";
import { route } from "../route.ts";

function requireOperator({ operator }: Caller): void {
  if (!operator) throw new ApiError(403, "The master key is the operator's, and this key is a tenant's.");
}

export const masterKeyRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/master_key",
    summary: "Say which master key is in use",
    handle(call) {
      requireOperator(call);
      return call.vaults.keyring.describe();
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/master_key/rotate",
    summary: "Rotate the master key",
    handle(call) {
      requireOperator(call);
      return call.vaults.keyring.rotate(call.now);
    },
  }),
];
