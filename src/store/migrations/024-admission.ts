export const admission = [];
