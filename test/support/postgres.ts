import { startPostgres as start } from "../../scripts/cluster/postgres.ts";
import { scratchFolder } from "./processes.ts";

export const startPostgres = () => start(scratchFolder());
