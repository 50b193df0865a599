import Anthropic from "@anthropic-ai/sdk";
import { afterAll, afterEach, beforeAll } from "vitest";
import { createDrover, type Drover, type DroverOptions } from "../../src/index.ts";
import { cleanEnv } from "../support/processes.ts";
import { providerKey, Rig } from "../support/rig.ts";
import { apiKey } from "../support/server-process.ts";

/** A rig whose server is in this process, so that a test can watch its own functions and harnesses. */
export class EmbeddedRig extends Rig {
  drover!: Drover;
  readonly logged: string[] = [];

  /** Starts a server on the rig's data folder, in place of the one that runs. */
  async embed(options: Partial<DroverOptions>): Promise<void> {
    await this.drover?.close();
    if (!this.model.url) await this.model.start();
    const { url } = this.model;
    const providers = { ANTHROPIC_API_KEY: providerKey, ANTHROPIC_BASE_URL: url, OPENAI_BASE_URL: `${url}/v1` };
    const env = cleanEnv(this.server.home, { ...providers, DROVER_API_KEY: apiKey });
    const log = (line: string) => void this.logged.push(line);
    this.drover = await createDrover({ data: this.server.data, env, log, ...options });
    this.server.url = this.drover.url;
    this.client = new Anthropic({ baseURL: this.drover.url, apiKey: this.drover.key, maxRetries: 0 });
  }
}

export function sharedEmbedding(options: Partial<DroverOptions>): EmbeddedRig {
  const rig = new EmbeddedRig();
  beforeAll(() => rig.embed(options));
  afterEach(() => rig.expectNoFaults());
  afterAll(async () => {
    await rig.drover.close();
    await rig[Symbol.asyncDispose]();
  });
  return rig;
}
