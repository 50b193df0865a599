/** What an agent's `model` can be set to on this server, besides any `provider/id`. */
export interface ModelNames {
  data: { name: string }[];
  /** What `default` leads to. `reason` says why there is none, and how to mend that. */
  default: { name: string | null; kind: "endpoint" | "local" | "none"; reason: string | null };
}
