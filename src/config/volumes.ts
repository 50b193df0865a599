export const volumesKeys = {};
