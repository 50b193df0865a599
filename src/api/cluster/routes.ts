export const clusterRoutes = [];
