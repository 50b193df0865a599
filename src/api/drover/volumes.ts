import type { Volume } from "../../protocol/volumes.ts";
import { volumesOf } from "../../sandboxes/volumes.ts";
import { route } from "../route.ts";

export const volumeRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/volumes",
    summary: "List the volumes that an environment can mount",
    handle: async ({ sandboxes, tenant }) => ({
      data: volumesOf(sandboxes.policy.volumes, tenant).map(
        ({ name, description, access }): Volume => ({ type: "volume", name, description, access }),
      ),
    }),
  }),
];
