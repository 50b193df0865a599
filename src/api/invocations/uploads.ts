import { innerPath, uploadsPath } from "../../protocol/files.ts";
import { randomText } from "../../protocol/ids.ts";
import { deleteFile, insertFile, type Upload, writeUpload } from "../../store/files.ts";
import type { Transaction } from "../../store/store.ts";
import { requireOurSandboxes, requireSession } from "../lookup.ts";
import { mountFile } from "../managed/resources.ts";
import type { Starter } from "../managed/start.ts";
import { submitChanges } from "../sandboxes/attach.ts";

/** The files that come with one message of a caller's. The session takes copies, so these are disposed of either way. */
export class Uploads implements AsyncDisposable {
  readonly #call: Starter;
  readonly #files: (Upload & { mount_path: string })[] = [];

  constructor(call: Starter) {
    this.#call = call;
  }

  /** Returns where the sandbox will have it. Each has a folder of its own, so no two names clash. */
  async add(name: string | undefined, mime_type: string, content: Buffer): Promise<string> {
    const { store, tenant, now } = this.#call;
    const filename = innerPath.safeParse(name?.split(/[/\\]/).at(-1)).data ?? "file";
    const upload = await writeUpload(store, { tenant, filename, mime_type, content, now });
    const mount_path = `${randomText(6)}/${filename}`;
    this.#files.push({ ...upload, mount_path });
    return `${uploadsPath}/${mount_path}`;
  }

  /** In the message's own transaction. A brain takes a change of settings ahead of any message. */
  async mount(tx: Transaction, sessionId: string): Promise<void> {
    if (this.#files.length === 0) return;
    const session = await requireSession(tx, this.#call.tenant, sessionId);
    requireOurSandboxes(session, "take a file");
    const files = [...session.settings.files];
    for (const { file, mount_path } of this.#files) {
      await insertFile(tx, file);
      files.push(
        await mountFile(tx, session, files, { type: "file", file_id: file.metadata.id, mount_path }, this.#call.now),
      );
      await deleteFile(tx, file);
    }
    await submitChanges(tx, session, this.#call, [{ type: "session.updated", settings: { files } }]);
    await this.#call.admission.quotas.require(tx, session, { took: ["storage_bytes"] });
  }

  async [Symbol.asyncDispose](): Promise<void> {
    for (const { staged } of this.#files) await staged.discard();
  }
}
