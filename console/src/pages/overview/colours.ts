/** A colour for each share. Neighbours differ in lightness too, for those who confuse hues. */
const colours = [
  "pine.6",
  "indigo.4",
  "yellow.6",
  "grape.6",
  "cyan.4",
  "pink.5",
  "lime.7",
  "blue.8",
  "orange.4",
  "violet.3",
];

export const colourOf = (index: number) => colours[index] ?? "gray.5";
