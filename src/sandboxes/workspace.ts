import { ApiError } from "../protocol/errors.ts";
import type { HandRequestOf } from "../protocol/hand.ts";
import { newId } from "../protocol/ids.ts";
import { limits } from "../protocol/limits.ts";
import type { HandClient } from "./hand-client.ts";

type Target = Pick<HandRequestOf<"import">, "session" | "mounts">;

/** Unpacks a tar archive into a session's workspace. Nothing is unpacked unless all of it arrives. Returns its size. */
export async function importWorkspace(
  hand: HandClient,
  target: Target,
  archive: AsyncIterable<Uint8Array>,
): Promise<number> {
  const transfer = newId("xfer");
  const send = (data: string | null) => hand.request({ method: "import", ...target, transfer, data });
  const pending: Uint8Array[] = [];
  const flush = () => send(Buffer.concat(pending.splice(0)).toString("base64"));
  let received = 0;
  let sent = 0;
  for await (const chunk of archive) {
    received += chunk.length;
    if (received > limits.archiveBytesMax)
      throw new ApiError(413, `The archive is over ${limits.archiveBytesMax} bytes.`);
    pending.push(chunk);
    if (received - sent < limits.archiveChunkBytes) continue;
    await flush();
    sent = received;
  }
  await flush();
  await send(null);
  return received;
}

/** A session's workspace as a tar archive. */
export async function* exportWorkspace(hand: HandClient, target: Target): AsyncGenerator<Buffer> {
  const transfer = newId("xfer");
  for (let chunk = 0; chunk * limits.archiveChunkBytes <= limits.archiveBytesMax; chunk++) {
    const { data } = await hand.request({ method: "export", ...target, transfer, chunk });
    if (data === null) return;
    yield Buffer.from(data, "base64");
  }
}
