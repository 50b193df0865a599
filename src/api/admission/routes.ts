export const admissionRoutes = [];
