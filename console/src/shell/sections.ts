import type { CallerView, Scope } from "drover/client";
import {
  Bot,
  Boxes,
  Brain,
  CalendarClock,
  ChartColumn,
  Container,
  Gauge,
  Globe,
  Inbox,
  KeyRound,
  LockKeyhole,
  type LucideIcon,
  MessagesSquare,
  Network,
  OctagonX,
  Rocket,
  ScrollText,
  Send,
  Server,
  Webhook,
  Wrench,
} from "lucide-react";

export interface Section {
  readonly path: string;
  readonly label: string;
  readonly icon: LucideIcon;
  /** A key is shown the section only if it has them all. */
  readonly scopes: readonly Scope[];
  /** Its routes refuse a key that is limited to some agents. */
  readonly isTenantWide?: true;
  /** It shows all tenants. */
  readonly isOperators?: true;
}

/** What the navigation lists, in groups. */
export const sections: Readonly<Record<string, readonly Section[]>> = {
  Watch: [
    { path: "/sessions", label: "Sessions", icon: MessagesSquare, scopes: ["sessions:read"] },
    { path: "/approvals", label: "Approvals", icon: Inbox, scopes: ["sessions:read"] },
    { path: "/overview", label: "Overview", icon: ChartColumn, scopes: ["sessions:read"] },
  ],
  Build: [
    {
      path: "/start",
      label: "Quick start",
      icon: Rocket,
      scopes: ["agents:write", "sessions:read", "sessions:write"],
      isTenantWide: true,
    },
    { path: "/agents", label: "Agents", icon: Bot, scopes: ["agents:read"] },
    { path: "/deployments", label: "Deployments", icon: CalendarClock, scopes: ["sessions:read"] },
    { path: "/environments", label: "Environments", icon: Container, scopes: ["environments:read"] },
    { path: "/vaults", label: "Vaults", icon: LockKeyhole, scopes: ["vaults:read"] },
    { path: "/memory", label: "Memory", icon: Brain, scopes: ["memory:read"] },
    { path: "/skills", label: "Skills", icon: Wrench, scopes: ["agents:read"] },
  ],
  Connect: [
    { path: "/published", label: "Published", icon: Globe, scopes: ["agents:read"] },
    { path: "/instances", label: "Instances", icon: Server, scopes: ["agents:read"] },
    { path: "/delegations", label: "Delegations", icon: Send, scopes: ["sessions:read"] },
  ],
  Operate: [
    { path: "/sandboxes", label: "Sandboxes", icon: Boxes, scopes: ["sessions:read"], isTenantWide: true },
    { path: "/keys", label: "Keys", icon: KeyRound, scopes: ["keys:read"], isTenantWide: true },
    { path: "/quotas", label: "Quotas", icon: Gauge, scopes: ["admin"], isTenantWide: true },
    { path: "/webhooks", label: "Webhooks", icon: Webhook, scopes: ["admin"], isTenantWide: true },
    { path: "/audit", label: "Audit", icon: ScrollText, scopes: ["audit:read"], isTenantWide: true },
    { path: "/blocks", label: "Blocks", icon: OctagonX, scopes: ["admin"], isTenantWide: true },
    { path: "/nodes", label: "Nodes", icon: Network, scopes: [], isOperators: true },
  ],
};

export function isOpenTo(caller: CallerView, { scopes, isTenantWide, isOperators }: Section): boolean {
  if (isOperators) return caller.operator;
  return scopes.every((scope) => caller.scopes.includes(scope)) && !(isTenantWide && caller.agent_ids);
}
