import { createReadStream, statSync } from "node:fs";
import { chmod, mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bootstrapDebian, type DebianOptions } from "../host/debian.ts";
import { describeProblem, OperatorError } from "../protocol/errors.ts";
import { type Image, imageName } from "../protocol/image.ts";
import { limits } from "../protocol/limits.ts";
import type { Client } from "./client.ts";
import { connect } from "./connect.ts";
import type { DataOptions } from "./options.ts";
import { note, stopRequested } from "./terminal.ts";

type Named = DataOptions & { readonly name: string };

const imagesPath = "/drover/v1/images";

export async function importImage(file: string, options: Named): Promise<number> {
  requireName(options);
  const stats = file === "-" ? undefined : statSync(file, { throwIfNoEntry: false });
  if (file !== "-" && !stats) throw new OperatorError(`${file} does not exist.`);
  if (stats?.isDirectory())
    throw new OperatorError(
      `${file} is a folder. Pack it: tar -C ${file} -c . | drover image import - --name ${options.name}`,
    );
  await using client = connect(options);
  return await upload(client, options.name, file === "-" ? process.stdin : createReadStream(file));
}

export async function buildImage(options: Named & DebianOptions): Promise<number> {
  requireName(options);
  await using client = connect(options);
  // A wrong address or key should show before the minutes that a build takes.
  await client.get(imagesPath, { query: { limit: 1 } });
  await using folder = await mkdtempDisposable(join(tmpdir(), "drover-image-"));
  // mmdebstrap works here as other users.
  await chmod(folder.path, 0o711);
  const archive = join(folder.path, "root.tar");
  await bootstrapDebian(options, archive, { env: process.env, report: note, stopped: stopRequested() });
  return await upload(client, options.name, createReadStream(archive));
}

export async function listImages(options: DataOptions): Promise<number> {
  await using client = connect(options);
  const rows = [["ID", "NAME", "SIZE", "CREATED"]];
  for await (const image of client.list(imagesPath, { query: { limit: limits.pageSizeMax } }))
    rows.push([image.id, image.name, sizeOf(image), image.created_at]);
  const widthOf = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const padded = rows.map((row) => row.map((cell, column) => cell.padEnd(widthOf(column))));
  for (const row of padded) console.log(row.join("  ").trimEnd());
  return 0;
}

export async function removeImage(idOrName: string, options: DataOptions): Promise<number> {
  await using client = connect(options);
  const { id } = await client.delete("/drover/v1/images/:image", { params: { image: idOrName } });
  note(`Removed ${id}.`);
  return 0;
}

function requireName({ name }: Named): void {
  const { error } = imageName.safeParse(name);
  if (error) throw new OperatorError(`${describeProblem(error, "--name")}.`);
}

async function upload(client: Client, name: string, archive: AsyncIterable<Uint8Array>): Promise<number> {
  const image = await client.post(imagesPath, { query: { name }, body: ReadableStream.from(archive) });
  note(`Imported ${sizeOf(image)}. An environment uses it with "drover": {"image": "${name}"}.`);
  console.log(image.id);
  return 0;
}

const sizeOf = ({ size_bytes }: Image) => `${Math.ceil(size_bytes / 2 ** 20)} MiB`;
