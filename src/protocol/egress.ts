import { z } from "zod";
import { credentialedWrite } from "./trust.ts";

const hosts = z.array(z.string());

const lentCredential = z.object({
  id: z.string(),
  placeholder: z.string().min(1),
  secret: z.string().min(1),
  /** Null is any host. */
  hosts: hosts.nullable(),
  header: z.boolean(),
  body: z.boolean(),
});

const lentRepository = z.object({
  id: z.string(),
  url: z.url(),
  token: z.string().min(1).optional(),
  /** Null allows every ref. */
  branches: z.array(z.string()).nullable(),
});

/** What one session adds to its environment's rules. */
const loan = z.object({
  /** How long its secrets and grants last after the session's last call. */
  ms: z.int().min(0),
  /** The value of `agentHeader`. */
  agent: z.string(),
  mcp_hosts: hosts,
  granted_hosts: hosts,
  /** A denial holds for the whole sandbox. An approval counts only for the running call that it is sent with. */
  answers: z.array(z.object({ write: credentialedWrite, allowed: z.boolean() })),
  credentials: z.array(lentCredential),
  repositories: z.array(lentRepository),
});

export type LentCredential = z.infer<typeof lentCredential>;
export type LentRepository = z.infer<typeof lentRepository>;
export type Loan = z.infer<typeof loan>;

/** What a sandbox's proxy allows. The server lends it with each call, and the hand keeps it only in memory. */
export const egressRules = z.object({
  /** Null allows any public host. */
  allowed_hosts: hosts.nullable(),
  blocked_hosts: hosts.optional(),
  allow_private: hosts,
  requests_max: z.int(),
  bytes_max: z.int(),
  /** A company's own proxies, as the usual variables name them. */
  upstream: z.object({ http: z.string(), https: z.string(), except: z.string() }),
  /** For commands' environment: the operator's mirrors, and placeholders. */
  variables: z.record(z.string().regex(/^[A-Za-z_]\w*$/), z.string()).optional(),
  /** Look inside every tunnel, and not just those to which a secret may go. */
  inspect: z.boolean().optional(),
  loan: loan.optional(),
});

export type EgressRules = z.infer<typeof egressRules>;

/** One request of a sandbox. A tunnel is one, and so is each that the proxy sees inside it. */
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
