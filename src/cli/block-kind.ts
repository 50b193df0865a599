import { Argument } from "commander";
import { blockKinds } from "../protocol/audit.ts";

/** Apart from the other shared arguments, since it loads schemas that most commands do without. */
export const blockKind = () => new Argument("<kind>", "what the target is").choices(blockKinds);
