import { createPrivateKey, generateKeyPairSync, type KeyObject } from "node:crypto";
import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Credentials } from "../../net/pinned.ts";

interface Stored extends Credentials {
  readonly servers?: string;
}

/** A joined hand's own key, and the servers that it answers. Both last as long as its folder. */
export class Identity {
  readonly key: KeyObject;
  readonly #file: string;
  #stored: Stored;

  private constructor(file: string, stored: Stored) {
    this.key = createPrivateKey(stored.key);
    this.#file = file;
    this.#stored = stored;
  }

  static async open(folder: string): Promise<Identity> {
    const file = join(folder, "identity.json");
    if (!existsSync(file)) {
      const { selfSigned } = await import("../../net/self-signed.ts");
      write(file, await selfSigned(generateKeyPairSync("ed25519").privateKey, "Drover hand"));
    }
    return new Identity(file, JSON.parse(readFileSync(file, "utf8")) as Stored);
  }

  get credentials(): Credentials {
    return { key: this.#stored.key, cert: this.#stored.cert };
  }

  /** Their fingerprint. */
  get servers(): string | undefined {
    return this.#stored.servers;
  }

  /** The first that it is told of stay its only ones, as any other hand could sign a later welcome. */
  trust(servers: string): void {
    if (this.servers) return;
    write(this.#file, { ...this.#stored, servers });
    this.#stored = { ...this.#stored, servers };
  }
}

function write(file: string, stored: Stored): void {
  writeFileSync(`${file}.draft`, JSON.stringify(stored), { mode: 0o600, flush: true });
  renameSync(`${file}.draft`, file);
}
