const second = 1000;

/** The bounds on indexing and searching. docs/memory.md explains each. */
export const searchLimits = {
  hitsMax: 50,
  rankedChunksMax: 1000,
  queryCharsMax: 2000,
  queryTermsMax: 64,
  queryEmbeddingMs: 2 * second,
  termCharsMax: 64,
  chunkBytesMax: 1000,
  indexStoresMax: 100,
  indexVersionsMax: 32,
  indexBytes: 65_536,
  embedChunksMax: 32,
  forgetChunksMax: 1000,
  embedMs: 120 * second,
  retryFirstMs: second,
  retryMaxMs: 60 * second,
} as const;
