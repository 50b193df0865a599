import { UnstyledButton } from "@mantine/core";
import { ChevronRight, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import classes from "./conversation.module.css";

export interface Opening {
  readonly isOpen: boolean | undefined;
  readonly setOpen: (isOpen: boolean) => void;
}

interface LineProps extends Opening {
  readonly icon: LucideIcon;
  readonly tone?: "warning" | "error";
  readonly label: ReactNode;
  readonly aside?: ReactNode;
  /** What opening it shows. */
  readonly children?: ReactNode;
}

/** A step in one line. */
export function Line({ icon: Icon, tone, label, aside, isOpen = false, setOpen, children }: LineProps) {
  return (
    <>
      <div className={classes.line} data-tone={tone}>
        {children ? (
          <UnstyledButton className={classes.label} aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            <Icon size={14} />
            {label}
            <ChevronRight size={13} className={classes.chevron} />
          </UnstyledButton>
        ) : (
          <div className={classes.label}>
            <Icon size={14} />
            {label}
          </div>
        )}
        {aside && <div className={classes.aside}>{aside}</div>}
      </div>
      {isOpen && children && <div className={classes.opened}>{children}</div>}
    </>
  );
}
