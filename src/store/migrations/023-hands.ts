export const hands = [];
