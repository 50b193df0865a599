import { Hono } from "hono";
import { readStart } from "../../net/bounded.ts";
import { ApiError } from "../../protocol/errors.ts";
import { announcePath } from "../../protocol/joining.ts";
import { limits } from "../../protocol/limits.ts";
import type { Services } from "../route.ts";

/** Where hands announce themselves. It takes no API key: what they send is signed. */
export function handAnnouncements({ sandboxes }: Services): Hono {
  return new Hono().post(announcePath, async ({ req }) => {
    if (!sandboxes.reception)
      throw new ApiError(403, "The server takes no hands, as its DROVER_HAND_TOKEN is not set.");
    const { bytes, isCut } = await readStart(new Response(req.raw.body), limits.announcementBytesMax);
    if (isCut) throw new ApiError(413, `Its announcement is over the limit of ${limits.announcementBytesMax} bytes.`);
    const welcome = await (await sandboxes.reception()).hear(bytes.toString());
    return new Response(welcome, { headers: { "content-type": "application/jose" } });
  });
}
