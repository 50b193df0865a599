import type { Socket } from "node:net";
import type { Mount } from "../../protocol/hand.ts";

/** Places inside every sandbox, whatever its driver. All three outlast the sandbox's processes. */
export const guestPaths = {
  workspace: "/workspace",
  home: "/home/agent",
  /** Drover's own files, such as the shell's state. */
  state: "/var/lib/drover",
} as const;

/** The unix socket at which a guest reaches its proxy. */
export const guestProxySocket = "/run/drover/proxy.sock";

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

/** A path is relative to its mount. Null content removes the file. */
export interface GuestFile {
  readonly path: string;
  readonly content: Buffer | null;
}

export interface FileChange {
  readonly path: string;
  /** Null if the file is gone. */
  readonly digest: string | null;
  readonly content?: Buffer;
  /** Why there is no content. */
  readonly problem?: string;
}

export interface Sandbox {
  /**
   * Resolves when the command's own process exits, even if something that it left behind still holds its pipes.
   * The result is its exit status, or null if it was killed from outside or the sandbox ended.
   */
  run(command: Command): Promise<number | null>;
  /** Writes into a mount, even one that the guest can only read. Returns the paths that could not be written. */
  putFiles(mount: string, files: readonly GuestFile[]): Promise<string[]>;
  /** How a mount differs from `known`, which maps paths to digests. Past a batch's size, the rest waits for the next time. */
  changes(mount: string, known: ReadonlyMap<string, string>, bytesMax: number): Promise<FileChange[]>;
  /** From now on, hands over each connection to `guestProxySocket`. Only the first call counts. */
  openProxy(accept: (client: Socket) => void): Promise<void>;
  readonly alive: boolean;
  /** Ends every process inside. The files stay. */
  stop(): Promise<void>;
}

export interface Driver {
  /** Starts a sandbox whose files are kept in `folder`. If it cannot confine it, it throws and nothing runs. */
  start(folder: string, mounts: readonly Mount[]): Promise<Sandbox>;
}
