export const turnsKeys = {};
