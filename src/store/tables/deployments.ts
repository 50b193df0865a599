import type { Deployment } from "../../protocol/deployment.ts";

export interface DeploymentRow {
  tenant: string;
  id: string;
  agent_id: string;
  end_user: string | null;
  status: Deployment["status"];
  created_at: number;
  archived_at: number | null;
  /** The first firing that has no run yet. Null while nothing is to fire. */
  due_at: number | null;
  /** The last firing that has one. */
  fired_at: number | null;
  /** When a firing last made a session. */
  last_run_at: number | null;
  body: string;
}

export interface DeploymentTables {
  deployments: DeploymentRow;
  deployment_runs: {
    tenant: string;
    id: string;
    deployment_id: string;
    agent_id: string;
    /** Null for a manual run. */
    scheduled_at: number | null;
    /** Null for one that failed. */
    session_id: string | null;
    created_at: number;
    body: string;
  };
}
