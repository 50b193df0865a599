import { z } from "zod";

/** What a sandbox's proxy allows. The server lends it with each call, and the hand keeps it only in memory. */
export const egressRules = z.object({
  /** Null allows any public host. */
  allowed_hosts: z.array(z.string()).nullable(),
  blocked_hosts: z.array(z.string()).optional(),
  allow_private: z.array(z.string()),
  requests_max: z.int(),
  bytes_max: z.int(),
  /** A company's own proxies, as the usual variables name them. */
  upstream: z.object({ http: z.string(), https: z.string(), except: z.string() }),
  /** For commands' environment: where package managers find the operator's mirrors. */
  variables: z.record(z.string().regex(/^[A-Z_]+$/), z.string()).optional(),
});

export type EgressRules = z.infer<typeof egressRules>;

/** One request of a sandbox. A tunnel counts once, and shows no more than its host. */
export interface EgressRecord {
  readonly method: string;
  readonly host: string;
  readonly port: number;
  /** Why it was refused, or did not get through. */
  readonly failure?: string;
  /** In both directions, up to the time of the record. */
  readonly bytes: number;
  /** The ids of the credentials that were added to it. */
  readonly credentials?: string[];
}

export const proxyPort = 3128;

/** Tells a server that a request is an agent's. The audit trail leads from these ids to a person. */
export const agentHeader = "drover-agent";

export function agentHeaderOf({ agent, session }: { agent?: string; session?: string }): string {
  return [agent && `agent="${agent}"`, session && `session="${session}"`].filter(Boolean).join(", ") || "runtime";
}
