import type { Socket } from "node:net";
import type { Isolation, Mount, Quotas } from "../../protocol/sandbox.ts";

/** The unix sockets at which a guest reaches the hand: its way out, and the way back for a forwarded port. */
export const guestSockets = { proxy: "/run/drover/proxy.sock", forward: "/run/drover/forward.sock" } as const;
export type GuestSocket = keyof typeof guestSockets;

export interface Command {
  /** Bash source. It starts in the workspace, in a fresh process with no terminal. */
  readonly script: string;
  /** Standard input. Without it, reading gives end of file. */
  readonly input?: Uint8Array;
  /** Called with output as it comes. The chunk is the callee's to keep. */
  readonly stdout: (chunk: Buffer) => void;
  readonly stderr: (chunk: Buffer) => void;
  /** Kills the command and all that it started. */
  readonly signal: AbortSignal;
}

/** A folder of the host that shows a volume, and where the guest is to see it. Only the guest may look into it. */
export interface CellVolume extends Mount {
  readonly source: string;
}

/** What a driver is asked to start. All paths are the host's, and `cell.ts` has made them. */
export interface Cell {
  /** The driver may keep what it likes here, beside the folder that holds `files` and `work`. */
  readonly folder: string;
  /** The sandbox's own layer, laid out as its root is. Whenever no command runs, it must hold all that was written. */
  readonly files: string;
  /** Empty folders on the same file system, for overlays. */
  readonly work: string;
  /** The lower layers, shared and never written to. With no image, the base is the host's system folders. */
  readonly image?: string;
  readonly packages?: string;
  /** Each lies at its own path in `files`. The hand writes to them at any time, and the guest must see that. */
  readonly mounts: readonly Mount[];
  readonly volumes?: readonly CellVolume[];
  readonly quotas: Quotas;
  /** Files to which the guest's first process may write 0 before it forks, to save the hand moving it into its cgroups. */
  readonly entrances?: () => readonly string[];
}

/** The processes of a sandbox. */
export interface Guest {
  /**
   * Resolves when the command's own process exits, even if something that it left behind still holds its pipes.
   * The result is its exit status, or null if it was killed from outside or the guest ended.
   */
  run(command: Command): Promise<number | null>;
  /** From now on, hands over each connection to that socket. Only the first call for a socket counts. */
  listen(socket: GuestSocket, accept: (client: Socket) => void): Promise<void>;
  /** The host's process from which all of the guest's descend. The hand freezes and meters that tree. */
  readonly pid: number;
  /** For a guest whose processes are the host's: how many that tree holds when nothing runs. With no more, it is not frozen for a checkpoint. */
  idleTasks?(): number;
  /** Called after each thaw, for a guest that must catch up, as with its clock. */
  thawed?(): Promise<void>;
  /** For a guest whose own kernel holds it to its memory: whether that has killed a process since this was last asked. */
  ranOutOfMemory?(): boolean;
  readonly alive: boolean;
  /** Ends every process inside. The files stay. */
  stop(): Promise<void>;
}

export interface Driver {
  /** The one of Drover's own drivers that this is at least as strong as. */
  readonly isolation: Isolation;
  /** Set if it shows a cell's volumes. A file that the guest has closed must be closed on the host too, or it is not stored. */
  readonly showsVolumes?: true;
  /** Why it cannot work on this host, if a quick look can tell. */
  unavailable?(): string | undefined;
  /** If it cannot confine the guest, it throws and nothing runs. The guest must end when the hand does. */
  start(cell: Cell): Promise<Guest>;
}

/** What the hand knows of its machine. */
export interface Host {
  readonly bubblewrap: string;
  /** Folders that no guest may see, should they lie among the system's. */
  readonly secretFolders: readonly string[];
  /** Where `drover setup` keeps what it has fetched. */
  readonly cache: string;
  /** For files that sandboxes share. It is on their file system, and is emptied when the hand starts. */
  readonly scratch: string;
}
