import { pathToFileURL } from "node:url";
import { z } from "zod";
import { describeProblem, messageOf } from "../protocol/errors.ts";
import { toolName } from "../protocol/rules.ts";
import { driverName, isolations, type SandboxRef } from "../protocol/sandbox.ts";
import { isSandboxTool, isServerTool } from "../protocol/tools.ts";
import type { Driver, Host } from "./drivers/driver.ts";

/** What a tool of the hand's own works with. The tool itself runs in the hand's process, with the operator's trust. */
interface HandToolContext {
  /** The sandbox that the call is for. State that a tool keeps for each should go by this. */
  readonly sandbox: SandboxRef;
  /** Aborted when the call is cancelled or has taken too long. */
  readonly signal: AbortSignal;
  /** Runs bash in that sandbox. The status is null if the script was stopped. */
  run(script: string, input?: Uint8Array): Promise<{ status: number | null; stdout: string; stderr: string }>;
}

export interface HandTool {
  readonly name: string;
  readonly description: string;
  /** JSON Schema. A call that does not fit it never reaches `execute`. */
  readonly input_schema: Record<string, unknown>;
  /** Returns text, or the content blocks of a tool's result. What it throws becomes an error for the model. */
  execute(input: never, context: HandToolContext): unknown;
}

/** What an operator's module gives a hand. Its default export is a function that returns this. */
export interface HandModule {
  readonly tools?: readonly HandTool[];
  readonly drivers?: Readonly<Record<string, Driver>>;
}

/** The argument of that function. */
export interface HandOffer {
  readonly host: Host;
  /** Drover's own, for a driver that builds on one. */
  readonly drivers: ReadonlyMap<string, Driver>;
}

const callable = z.custom((value) => typeof value === "function", "must be a function");
const shape = z.strictObject({
  tools: z
    .array(
      z.looseObject({
        name: toolName.refine((name) => !isSandboxTool(name) && !isServerTool(name), "is the name of a built-in tool"),
        description: z.string().min(1),
        input_schema: z.looseObject({ type: z.literal("object") }),
        execute: callable,
      }),
    )
    .optional(),
  drivers: z.record(driverName, z.looseObject({ isolation: z.enum(isolations), start: callable })).optional(),
});

export async function loadModules(paths: readonly string[], offer: HandOffer) {
  const drivers = new Map(offer.drivers);
  const tools = new Map<string, HandTool>();
  const add = <T>(all: Map<string, T>, name: string, value: T) => {
    if (all.has(name)) throw new Error(`the name ${name} is taken`);
    all.set(name, value);
  };
  for (const path of paths) {
    try {
      const { default: make } = (await import(pathToFileURL(path).href)) as { default?: unknown };
      if (typeof make !== "function") throw new Error("its default export must be a function");
      const module = await (make as (offer: HandOffer) => HandModule | Promise<HandModule>)(offer);
      const { error } = shape.safeParse(module);
      if (error) throw new Error(describeProblem(error, "what it returns"));
      for (const tool of module.tools ?? []) add(tools, tool.name, tool);
      for (const [name, driver] of Object.entries(module.drivers ?? {})) add(drivers, name, driver);
    } catch (error) {
      throw new Error(`the module ${path} cannot be used: ${messageOf(error)}`, { cause: error });
    }
  }
  return { drivers, tools };
}
