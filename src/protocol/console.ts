import type { Scope } from "./identity.ts";

export interface SignIn {
  type: "sign_in";
  csrf_token: string;
  expires_at: string;
}

export interface SignInLink {
  type: "sign_in_link";
  url: string;
  expires_at: string;
}

/** Who a request is made as. */
export interface CallerView {
  type: "caller";
  tenant: string;
  key_id: string;
  name: string;
  operator: boolean;
  scopes: readonly Scope[];
  /** Null for all agents. */
  agent_ids: readonly string[] | null;
}
