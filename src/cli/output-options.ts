import { Option } from "commander";

export interface OutputOptions {
  readonly logFormat: "text" | "json";
}

/** For the commands that run until they are stopped. */
export const logFormat = () =>
  new Option("--log-format <format>", "json prints one object a line")
    .choices(["text", "json"])
    .default("text")
    .env("DROVER_LOG_FORMAT");
