import type { Scope } from "drover/client";
import {
  Bot,
  Boxes,
  Brain,
  ChartColumn,
  Container,
  Inbox,
  KeyRound,
  LockKeyhole,
  type LucideIcon,
  MessagesSquare,
  OctagonX,
  Rocket,
  ScrollText,
  Wrench,
} from "lucide-react";

export interface Section {
  readonly path: string;
  readonly label: string;
  readonly icon: LucideIcon;
  /** A key without it is not shown the section. */
  readonly scope: Scope;
}

/** What the navigation lists, in groups. */
export const sections: Readonly<Record<string, readonly Section[]>> = {
  Watch: [
    { path: "/sessions", label: "Sessions", icon: MessagesSquare, scope: "sessions:read" },
    { path: "/approvals", label: "Approvals", icon: Inbox, scope: "sessions:read" },
    { path: "/overview", label: "Overview", icon: ChartColumn, scope: "sessions:read" },
  ],
  Build: [
    { path: "/start", label: "Quick start", icon: Rocket, scope: "sessions:write" },
    { path: "/agents", label: "Agents", icon: Bot, scope: "agents:read" },
    { path: "/environments", label: "Environments", icon: Container, scope: "environments:read" },
    { path: "/vaults", label: "Vaults", icon: LockKeyhole, scope: "vaults:read" },
    { path: "/memory", label: "Memory", icon: Brain, scope: "memory:read" },
    { path: "/skills", label: "Skills", icon: Wrench, scope: "agents:read" },
  ],
  Operate: [
    { path: "/sandboxes", label: "Sandboxes", icon: Boxes, scope: "sessions:read" },
    { path: "/keys", label: "Keys", icon: KeyRound, scope: "keys:read" },
    { path: "/audit", label: "Audit", icon: ScrollText, scope: "audit:read" },
    { path: "/blocks", label: "Blocks", icon: OctagonX, scope: "admin" },
  ],
};
