import { z } from "zod";
import { ApiError } from "../../protocol/errors.ts";
import { type Image, imageName } from "../../protocol/image.ts";
import { clip } from "../../protocol/text.ts";
import { deleteResource, listResources } from "../../store/catalog.ts";
import { findImage } from "../../store/sandboxes/images.ts";
import { letGo } from "../../store/sandboxes/trees.ts";
import type { Reader } from "../../store/store.ts";
import { byAgeQuery, pageByAge } from "../query.ts";
import { route } from "../route.ts";

async function requireImage(reader: Reader, tenant: string, idOrName: string): Promise<Image> {
  const image = await findImage(reader, tenant, idOrName);
  if (!image) throw new ApiError(404, `No image has the id or name ${JSON.stringify(clip(idOrName, 128))}.`);
  return image;
}

export const imageRoutes = [
  route({
    method: "POST",
    path: "/drover/v1/images",
    summary: "Import an image from an archive",
    query: z.strictObject({ name: imageName }),
    body: "raw",
    async handle({ store, admission, tenant, scratchFolder, query, raw: { request } }) {
      const { importImage } = await import("./import.ts");
      const upload = request.body?.values({ preventCancel: true }) ?? [];
      return importImage({ store, admission, tenant, scratchFolder }, query.name, upload);
    },
  }),
  route({
    method: "GET",
    path: "/drover/v1/images",
    summary: "List images",
    query: byAgeQuery,
    handle: ({ store, tenant, query }) =>
      pageByAge(query, (listing) => listResources(store, "images", tenant, listing)),
  }),
  route({
    method: "GET",
    path: "/drover/v1/images/:image",
    summary: "Get an image",
    handle: ({ store, tenant, params }) => requireImage(store, tenant, params.image),
  }),
  route({
    method: "DELETE",
    path: "/drover/v1/images/:image",
    summary: "Delete an image",
    async change({ tenant, params }, tx) {
      const { id } = await requireImage(tx, tenant, params.image);
      await deleteResource(tx, "images", tenant, id);
      // Sandboxes and builds hold their own references to its files.
      await letGo(tx, tenant, id);
      return { type: "image_deleted", id };
    },
  }),
];
