import type { Cluster } from "../config/cluster.ts";
import type { Config } from "../config/schema.ts";
import type { Report, Say } from "../protocol/output.ts";
import type { TextGate } from "../protocol/text.ts";

/** What every part of a server is started with. */
export interface Setting {
  readonly dataFolder: string;
  readonly config: Config;
  readonly env: NodeJS.ProcessEnv;
  readonly cluster: Cluster | undefined;
  /** The process ends in a moment, so it leaves lasting work to the next server. */
  readonly isBrief: boolean;
  readonly gate: TextGate;
  readonly say: Say;
  readonly report: Report;
}
