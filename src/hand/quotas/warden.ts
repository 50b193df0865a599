import type { Enforcement, Isolation, Quotas } from "../../protocol/sandbox.ts";
import type { Cell, Guest } from "../drivers/driver.ts";

/** Holds a hand's sandboxes to their quotas, by the best means that the host allows. */
export interface Warden {
  /** How each quota holds under a driver of this isolation. */
  enforcement(isolation: Isolation): Enforcement;
  /** Readies `diskOf(folder)`, before anything is put in it. A later hand calls it again, and finds the same files. */
  openDisk(folder: string, quotas: Quotas): Promise<void>;
  /** Undoes that, so that the folder can be removed. */
  closeDisk(folder: string): Promise<void>;
  /** The cell to give a driver, so that its guest can start inside its cgroups. Without this `enclose` is slower. */
  admit(cell: Cell): Cell;
  /** Takes charge of a guest that has started and has run nothing yet. */
  enclose(guest: Guest, cell: Cell, isolation: Isolation): Promise<Enclosure>;
  /** Removes what it has made on the host. Every enclosure is closed by then. */
  close(): Promise<void>;
}

/** The warden's hold on one guest. */
export interface Enclosure {
  /** Resolves once no process of the guest runs. A frozen guest can still be stopped, and still dies with the hand. */
  freeze(): Promise<void>;
  thaw(): Promise<void>;
  /** Whether it is certain that nothing lives in the guest but its supervisor. It is cheaper than a freeze. */
  isStill(): boolean;
  /** Watches over one call. Several may be under way. */
  watch(): Watch;
  /** CPU time used so far. */
  cpuSeconds(): number;
  /** Once the guest has ended. */
  close(): Promise<void>;
}

export interface Watch {
  /** Aborted when the call must be stopped for passing a quota. */
  readonly signal: AbortSignal;
  /** A sentence for the model about each quota that the sandbox has met since the last call ended. */
  end(): Promise<string[]>;
}
