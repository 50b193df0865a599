import { join } from "node:path";
import { realNetwork } from "../net/guard.ts";
import type { EgressRules } from "../protocol/egress.ts";
import { messageOf } from "../protocol/errors.ts";
import { type SessionRef, sessionKey } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { Mount } from "../protocol/sandbox.ts";
import { cellAt, prepareCell, removeTree } from "./cell.ts";
import type { Driver, Guest } from "./drivers/driver.ts";
import { EgressProxy } from "./egress/proxy.ts";

export interface SandboxTarget {
  readonly session: SessionRef;
  readonly mounts: readonly Mount[];
  readonly egress?: EgressRules | null;
}

interface Slot {
  sandbox?: Promise<Guest>;
  proxy?: EgressProxy;
  users: number;
}

/** A hand's sandboxes, one for each session that has needed one. */
export class Sandboxes {
  readonly #root: string;
  readonly #driver: Driver;
  /** Least recently used first. */
  readonly #slots = new Map<string, Slot>();

  constructor(root: string, driver: Driver) {
    this.#root = root;
    this.#driver = driver;
  }

  /** Lends `work` a way to the session's sandbox, which starts when first asked for and again if it has ended. */
  async use<T>(
    { session, mounts, egress }: SandboxTarget,
    work: (sandbox: () => Promise<Guest>, proxy?: EgressProxy) => Promise<T>,
  ): Promise<T> {
    const key = sessionKey(session);
    const slot = this.#slots.get(key) ?? { users: 0 };
    this.#slots.delete(key);
    this.#slots.set(key, slot);
    if (egress) (slot.proxy ??= new EgressProxy(egress, realNetwork)).rules = egress;
    const proxy = egress ? slot.proxy : undefined;
    slot.users++;
    try {
      return await work(async () => {
        const start = () => this.#start(key, mounts);
        slot.sandbox = slot.sandbox?.then((sandbox) => (sandbox.alive ? sandbox : start()), start) ?? start();
        const sandbox = await slot.sandbox;
        if (proxy) await sandbox.listen("proxy", proxy.accept);
        return sandbox;
      }, proxy);
    } finally {
      slot.users--;
    }
  }

  async destroy(session: SessionRef): Promise<void> {
    const key = sessionKey(session);
    await this.#stop(key);
    await removeTree(join(this.#root, key));
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.#slots.keys()].map((key) => this.#stop(key)));
  }

  async #start(key: string, mounts: readonly Mount[]): Promise<Guest> {
    try {
      if (this.#slots.size > limits.sandboxesLiveMax) {
        const idle = this.#slots.entries().find(([, slot]) => slot.users === 0);
        if (!idle) throw new Error(`all ${limits.sandboxesLiveMax} sandboxes of this hand are busy`);
        await this.#stop(idle[0]);
      }
      const cell = cellAt(join(this.#root, key), { mounts, quotas: {} });
      prepareCell(cell);
      return await this.#driver.start(cell);
    } catch (error) {
      const hint = "The operator can run `drover doctor` to find the cause.";
      throw new Error(`No sandbox could be started, so nothing was run: ${messageOf(error)}. ${hint}`, {
        cause: error,
      });
    }
  }

  async #stop(key: string): Promise<void> {
    const sandbox = this.#slots.get(key)?.sandbox;
    this.#slots.delete(key);
    await (await sandbox?.catch(() => undefined))?.stop();
  }
}
