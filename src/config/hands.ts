export const handsKeys = {};
