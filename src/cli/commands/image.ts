import { createReadStream, statSync } from "node:fs";
import { chmod, mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { bootstrapDebian, type DebianOptions } from "../../host/debian.ts";
import { describeProblem, OperatorError } from "../../protocol/errors.ts";
import { type Image, imageName } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import type { Client } from "../client.ts";
import { action, command } from "../command.ts";
import { connect } from "../connect.ts";
import { id, inTenant, type Options } from "../options.ts";
import { note, print, printJson, printTable, stopRequested } from "../terminal.ts";

type Named = Options & { readonly name: string };

const imagesPath = "/drover/v1/images";

export default command("image", {
  summary: "manage the images that sandboxes can be based on",
  examples: ["image build", "image list"],
})
  .addCommand(
    inTenant(
      command("import", {
        summary: "import a root file system, an OCI layout or the output of `docker save`",
        examples: ["docker save node:24 | drover image import - --name node"],
      }),
    )
      .argument("<file>", "a tar archive (plain, gzip or zstd), or - for standard input")
      .requiredOption("--name <name>", "what environments call it")
      .option("--json", "print the image")
      .action(action(importImage)),
  )
  .addCommand(
    inTenant(
      command("build", {
        summary: "build and import a Debian image with git, Python and Node",
        examples: ["image build --name debian"],
      }),
    )
      .option("--name <name>", "what environments call it", "debian")
      .option("--suite <suite>", "the Debian release", "trixie")
      .option("--mirror <url>", "where its packages come from (default: deb.debian.org)")
      .option("--json", "print the image")
      .action(action(buildImage)),
  )
  .addCommand(
    inTenant(command("list", { summary: "list the images, newest first", examples: ["image list --json"] }))
      .option("--json", "print them as a JSON array")
      .action(action(listImages)),
  )
  .addCommand(
    inTenant(
      command("remove", {
        summary: "delete an image; sandboxes that have it keep it",
        examples: ["image remove node"],
      }),
    )
      .argument("<image>", "an id, or a name for its newest image", id)
      .action(action(removeImage)),
  );

async function importImage(file: string, options: Named): Promise<void> {
  requireName(options);
  const stats = file === "-" ? undefined : statSync(file, { throwIfNoEntry: false });
  if (file !== "-" && !stats) throw new OperatorError(`${file} does not exist.`);
  if (stats?.isDirectory())
    throw new OperatorError(
      `${file} is a folder. Pack it: tar -C ${file} -c . | drover image import - --name ${options.name}`,
    );
  await using client = connect(options);
  await upload(client, options, file === "-" ? process.stdin : createReadStream(file));
}

async function buildImage(options: Named & DebianOptions): Promise<void> {
  requireName(options);
  await using client = connect(options);
  // A wrong address or key should show before the minutes that a build takes.
  await client.get(imagesPath, { query: { limit: 1 } });
  await using folder = await mkdtempDisposable(join(tmpdir(), "drover-image-"));
  // mmdebstrap works here as other users.
  await chmod(folder.path, 0o711);
  const archive = join(folder.path, "root.tar");
  await bootstrapDebian(options, archive, { env: process.env, report: note, stopped: stopRequested() });
  await upload(client, options, createReadStream(archive));
}

async function listImages(options: Options): Promise<void> {
  await using client = connect(options);
  const images = await Array.fromAsync(client.list(imagesPath, { query: { limit: limits.pageSizeMax } }));
  if (options.json) return printJson(images);
  printTable(images, {
    ID: (image) => image.id,
    NAME: ({ name }) => name,
    SIZE: sizeOf,
    CREATED: ({ created_at }) => created_at,
  });
}

async function removeImage(idOrName: string, options: Options): Promise<void> {
  await using client = connect(options);
  const removed = await client.delete("/drover/v1/images/:image", { params: { image: idOrName } });
  note(`Removed ${removed.id}.`);
}

function requireName({ name }: Named): void {
  const { error } = imageName.safeParse(name);
  if (error) throw new OperatorError(`${describeProblem(error, "--name")}.`);
}

async function upload(client: Client, { name, json }: Named, archive: AsyncIterable<Uint8Array>): Promise<void> {
  const image = await client.post(imagesPath, { query: { name }, body: ReadableStream.from(archive) });
  if (json) return printJson(image);
  note(`Imported ${sizeOf(image)}. An environment uses it with "drover": {"image": "${name}"}.`);
  print(image.id);
}

const sizeOf = ({ size_bytes }: Image) => `${Math.ceil(size_bytes / 2 ** 20)} MiB`;
