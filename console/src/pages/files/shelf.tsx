import { UnstyledButton } from "@mantine/core";
import type { LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { type Pages, ShowMore } from "../../parts/listing.tsx";
import { Revealed } from "../../parts/revealed.tsx";
import classes from "./files.module.css";

interface Item {
  readonly id: string;
  readonly icon: LucideIcon;
  readonly name: string;
  readonly about: string;
  readonly onOpen: () => void;
}

interface ShelfProps {
  readonly label: string;
  readonly items: readonly Item[];
  readonly openId: string | undefined;
  readonly pages: Pages;
  readonly children: ReactNode;
}

/** A list of files, with the one that is open beside it, or below it where there is no room. */
export function Shelf({ label, items, openId, pages, children }: ShelfProps) {
  return (
    <div className={classes.shelf}>
      <div>
        <ul aria-label={label} className={classes.items}>
          {items.map(({ id, icon: Icon, name, about, onOpen }) => (
            <li key={id}>
              <UnstyledButton aria-current={id === openId} onClick={onOpen}>
                <Icon size={14} />
                <span>
                  <Revealed>{name}</Revealed>
                </span>{" "}
                <small>{about}</small>
              </UnstyledButton>
            </li>
          ))}
          {pages.hasNextPage && (
            <li>
              <ShowMore pages={pages} size="xs" variant="subtle" />
            </li>
          )}
        </ul>
        {children}
      </div>
    </div>
  );
}
