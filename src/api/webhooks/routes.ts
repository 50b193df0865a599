import { deliveryRoutes } from "./deliveries.ts";
import { endpointRoutes } from "./endpoints.ts";

export const webhookRoutes = [...endpointRoutes, ...deliveryRoutes];
