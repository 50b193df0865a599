// The names of the limits are no promise to programs, so `drover/client` does not export them.
export { limits } from "../../../src/protocol/limits.ts";
