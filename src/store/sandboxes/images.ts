import type { Image } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import { findResource, listResources } from "../catalog.ts";
import type { Reader } from "../store.ts";

/** All of a tenant's images, newest first. */
export function allImages(reader: Reader, tenant: string): Promise<Image[]> {
  const listing = { limit: limits.imagesMax, order: "desc", created: {}, includeArchived: true } as const;
  return listResources(reader, "images", tenant, listing);
}

/** A name means the newest image that has it. Given a transaction, the image cannot be deleted before the commit. */
export async function findImage(reader: Reader, tenant: string, idOrName: string): Promise<Image | undefined> {
  const id = idOrName.startsWith("img_")
    ? idOrName
    : (await allImages(reader, tenant)).find(({ name }) => name === idOrName)?.id;
  return id === undefined ? undefined : findResource(reader, "images", tenant, id);
}
