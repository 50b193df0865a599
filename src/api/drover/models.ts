import { route } from "../route.ts";

export const modelRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/models",
    summary: "List the names of models and routes, and say what the default is",
    handle: async ({ models }) => models.names,
  }),
];
