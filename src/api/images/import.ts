import assert from "node:assert";
import type { Bytes } from "../../blobs/archives/bytes.ts";
import { Spool } from "../../blobs/spool.ts";
import { type Segment, TreeWriter } from "../../blobs/trees/segment.ts";
import { invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import type { Image } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import { Slots } from "../../protocol/slots.ts";
import { type TreeEntry, toTreePath } from "../../protocol/tree.ts";
import { saveResource } from "../../store/catalog.ts";
import { lockName } from "../../store/locks.ts";
import { allImages } from "../../store/sandboxes/images.ts";
import { Intake } from "../../store/sandboxes/intake.ts";
import { hold } from "../../store/sandboxes/trees.ts";
import type { Reader, Store, Transaction } from "../../store/store.ts";
import type { Admission } from "../admission/admission.ts";
import { commitStaged } from "../change.ts";
import type { Item, Root } from "./root.ts";
import { unpackImage } from "./unpack.ts";

interface Importing {
  readonly store: Store;
  readonly admission: Admission;
  readonly tenant: string;
  readonly scratchFolder: string;
}

/** Each holds the outline of its image in memory. */
const slots = new Slots(limits.imageImportsAtOnceMax, "images are being imported");

export async function importImage(
  { store, admission, tenant, scratchFolder }: Importing,
  name: string,
  upload: Bytes,
): Promise<Image> {
  await requireRoom(store, tenant);
  using _slot = slots.take(tenant);
  await using spool = await Spool.open(scratchFolder);
  const { root, format } = await unpackImage(upload, spool);
  const intake = new Intake(store, tenant);
  const discard = () => intake.discard();
  // A segment counts from when it is saved, so of two imports that do not both fit, the later sees the earlier.
  async function save(segment: Segment | undefined): Promise<void> {
    await intake.save(segment);
    await admission.quotas.require(store, { tenant, end_user: null }, { took: ["storage_bytes"] });
  }
  const { tree, ...totals } = await saveTree(save, root, spool).catch((error: unknown) =>
    discard().then(() => Promise.reject(error)),
  );
  async function change(tx: Transaction): Promise<Image> {
    intake.requireKept();
    await lockName(tx, "images", tenant);
    const [newest] = await requireRoom(tx, tenant);
    // A name means its newest image, so no two have the same time.
    const created_at = new Date(Math.max(Date.now(), newest ? Date.parse(newest.created_at) + 1 : 0)).toISOString();
    const image: Image = { type: "image", id: newId("img"), name, format, ...totals, created_at, archived_at: null };
    await saveResource(tx, "images", tenant, image);
    await hold(tx, { tenant, holder: image.id }, { image: tree });
    return image;
  }
  return await commitStaged({ change, discard }, (make) => store.transaction(make));
}

export async function requireRoom(reader: Reader, tenant: string): Promise<Image[]> {
  const images = await allImages(reader, tenant);
  if (images.length >= limits.imagesMax) throw invalid(`There are ${limits.imagesMax} images. Delete some.`);
  return images;
}

async function saveTree(save: (segment: Segment | undefined) => Promise<void>, root: Root, spool: Spool) {
  const writer = new TreeWriter();
  const seal = () => save(writer.seal());
  const totals = { size_bytes: 0, entries: 0 };
  const hardLinked = new Map<Item, TreeEntry>();

  async function entryOf(item: Item): Promise<TreeEntry> {
    if (item.type === "folder") return { type: "folder", mode: item.mode, mtime: item.mtime };
    if (item.type === "link") return { ...item, target: toTreePath(item.target) };
    if (item.type === "pipe") return item;
    const { content, ...file } = item;
    const chunks: string[] = [];
    for await (const chunk of spool.read(content)) {
      chunks.push(writer.addChunk(chunk));
      if (writer.isFull) await seal();
    }
    totals.size_bytes += content.size;
    const entry = { ...file, size: content.size, chunks };
    if (file.inode) hardLinked.set(item, entry);
    return entry;
  }

  for (const [path, item] of root.items()) {
    writer.addChange([toTreePath(path), hardLinked.get(item) ?? (await entryOf(item))]);
    totals.entries++;
    if (writer.isFull) await seal();
  }
  await seal();
  return { tree: writer.run.head ?? assert.fail("a sealed run has a head"), ...totals };
}
