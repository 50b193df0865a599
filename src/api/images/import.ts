import assert from "node:assert";
import type { Bytes } from "../../blobs/archives/bytes.ts";
import { Spool } from "../../blobs/spool.ts";
import { TreeWriter } from "../../blobs/trees/segment.ts";
import { ApiError, invalid } from "../../protocol/errors.ts";
import { newId } from "../../protocol/ids.ts";
import type { Image } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import { type TreeEntry, toTreePath } from "../../protocol/tree.ts";
import { saveResource } from "../../store/catalog.ts";
import { allImages } from "../../store/images.ts";
import type { Reader, Store } from "../../store/store.ts";
import { hold, saveSegment } from "../../store/trees.ts";
import type { Item, Root } from "./root.ts";
import { unpackImage } from "./unpack.ts";

interface Importing {
  readonly store: Store;
  readonly tenant: string;
  readonly scratchFolder: string;
}

/** Each holds the outline of its image in memory. */
let importsUnderWay = 0;

export async function importImage(
  { store, tenant, scratchFolder }: Importing,
  name: string,
  upload: Bytes,
): Promise<Image> {
  await requireRoom(store, tenant);
  if (importsUnderWay >= limits.imageImportsAtOnceMax)
    throw new ApiError(429, `${importsUnderWay} images are being imported. Try again when one is done.`);
  importsUnderWay++;
  try {
    await using spool = await Spool.open(scratchFolder);
    const { root, format } = await unpackImage(upload, spool);
    const { tree, ...totals } = await saveTree(store, tenant, root, spool);
    return await store.transaction(async (tx) => {
      const [newest] = await requireRoom(tx, tenant);
      // A name means its newest image, so no two have the same time.
      const created_at = new Date(Math.max(Date.now(), newest ? Date.parse(newest.created_at) + 1 : 0)).toISOString();
      const image: Image = { type: "image", id: newId("img"), name, format, ...totals, created_at, archived_at: null };
      await saveResource(tx, "images", tenant, image);
      await hold(tx, { tenant, holder: image.id }, { image: tree });
      return image;
    });
  } finally {
    importsUnderWay--;
  }
}

export async function requireRoom(reader: Reader, tenant: string): Promise<Image[]> {
  const images = await allImages(reader, tenant);
  if (images.length >= limits.imagesMax) throw invalid(`There are ${limits.imagesMax} images. Delete some.`);
  return images;
}

/** If this breaks off, the segments that it has saved are held by nothing, and so are collected. */
async function saveTree(store: Store, tenant: string, root: Root, spool: Spool) {
  const writer = new TreeWriter();
  const seal = async () => {
    const segment = writer.seal();
    if (segment) await saveSegment(store, tenant, segment);
  };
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
