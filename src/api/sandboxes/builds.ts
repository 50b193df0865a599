import { invalid } from "../../protocol/errors.ts";
import { stepsOf } from "../../sandboxes/recipe.ts";
import { requireEnvironment, requireLive } from "../lookup.ts";
import { route } from "../route.ts";
import { imageLayerOf, specOf } from "./attach.ts";

export const buildRoutes = [
  route({
    method: "GET",
    path: "/drover/v1/environments/:environment/builds",
    summary: "List an environment's builds",
    async handle({ store, sandboxes, tenant, params }) {
      const { id } = await requireEnvironment(store, tenant, params.environment);
      return { data: await sandboxes.builds.list(tenant, id) };
    },
  }),
  route({
    method: "POST",
    path: "/drover/v1/environments/:environment/builds",
    summary: "Build an environment's packages now",
    async handle({ store, sandboxes, tenant, params }) {
      const spec = specOf(requireLive(await requireEnvironment(store, tenant, params.environment)));
      if (stepsOf(spec).length === 0)
        throw invalid("This environment has no packages and no set-up script, so there is nothing to build.");
      const { image } = await imageLayerOf(store, tenant, spec.options.image);
      return sandboxes.builds.start({ tenant, spec, image }).begun;
    },
  }),
];
