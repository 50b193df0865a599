import { admissionRoutes } from "./admission/routes.ts";
import { auditRoutes } from "./audit/routes.ts";
import { clusterRoutes } from "./cluster/routes.ts";
import { consoleRoutes } from "./console/routes.ts";
import { deploymentRoutes } from "./deployments/routes.ts";
import { dreamRoutes } from "./dreams/routes.ts";
import { applyRoutes } from "./drover/apply.ts";
import { blackboardRoutes } from "./drover/blackboard.ts";
import { branchRoutes } from "./drover/branches.ts";
import { contextRoutes } from "./drover/context.ts";
import { controlRoutes } from "./drover/controls.ts";
import { conversationRoutes } from "./drover/conversation.ts";
import { drillRoutes } from "./drover/drill.ts";
import { logRoutes } from "./drover/log.ts";
import { modelRoutes } from "./drover/models.ts";
import { policyRoutes } from "./drover/policy.ts";
import { taskRoutes } from "./drover/tasks.ts";
import { traceRoutes } from "./drover/trace.ts";
import { volumeRoutes } from "./drover/volumes.ts";
import { workPlanRoutes } from "./drover/work-plan.ts";
import { workflowRoutes } from "./drover/workflows.ts";
import { workspaceRoutes } from "./drover/workspace.ts";
import { resourceRoutes } from "./files/resources.ts";
import { fileRoutes } from "./files/routes.ts";
import { handoffRoutes } from "./handoffs/routes.ts";
import { identityRoutes } from "./identity/routes.ts";
import { imageRoutes } from "./images/routes.ts";
import { importRoutes } from "./imports/routes.ts";
import { invokingRoutes } from "./instances/invoking.ts";
import { instanceRoutes } from "./instances/routes.ts";
import { invocationRoutes } from "./invocations/routes.ts";
import { agentRoutes } from "./managed/agents.ts";
import { environmentRoutes } from "./managed/environments.ts";
import { eventRoutes } from "./managed/events.ts";
import { sessionRoutes } from "./managed/sessions.ts";
import { threadRoutes } from "./managed/threads.ts";
import { memoryRoutes } from "./memory/routes.ts";
import { movingRoutes } from "./moving/routes.ts";
import { buildRoutes } from "./sandboxes/builds.ts";
import { portRoutes } from "./sandboxes/ports.ts";
import { registryRoutes } from "./sandboxes/registry.ts";
import { skillRoutes } from "./skills/routes.ts";
import { vaultRoutes } from "./vaults/routes.ts";
import { watchingRoutes } from "./watching/routes.ts";
import { webhookRoutes } from "./webhooks/routes.ts";
import { workRoutes } from "./work/routes.ts";

/** Every route that needs a key. */
export const routes = [
  ...agentRoutes,
  ...modelRoutes,
  ...environmentRoutes,
  ...volumeRoutes,
  ...sessionRoutes,
  ...eventRoutes,
  ...deploymentRoutes,
  ...invocationRoutes,
  ...instanceRoutes,
  ...invokingRoutes,
  ...threadRoutes,
  ...taskRoutes,
  ...workflowRoutes,
  ...workPlanRoutes,
  ...memoryRoutes,
  ...dreamRoutes,
  ...fileRoutes,
  ...resourceRoutes,
  ...skillRoutes,
  ...imageRoutes,
  ...watchingRoutes,
  ...logRoutes,
  ...conversationRoutes,
  ...contextRoutes,
  ...traceRoutes,
  ...controlRoutes,
  ...blackboardRoutes,
  ...workspaceRoutes,
  ...branchRoutes,
  ...movingRoutes,
  ...handoffRoutes,
  ...registryRoutes,
  ...buildRoutes,
  ...portRoutes,
  ...identityRoutes,
  ...workRoutes,
  ...vaultRoutes,
  ...webhookRoutes,
  ...policyRoutes,
  ...drillRoutes,
  ...applyRoutes,
  ...importRoutes,
  ...auditRoutes,
  ...admissionRoutes,
  ...clusterRoutes,
  ...consoleRoutes,
];

export type Contracts = NonNullable<(typeof routes)[number]["contract"]>;
