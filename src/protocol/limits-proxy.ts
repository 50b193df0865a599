const KB = 1024;
const MB = 1024 * KB;
const second = 1000;
const minute = 60 * second;

export const proxyLimits = {
  // Credentials at the proxy
  loanMs: 15 * minute,
  heldMsMax: 30 * minute,
  writeUrlCharsMax: 2048,
  swapBodyBytesMax: 8 * MB,
  readAheadBytesMax: 64 * MB,
  swapsMax: 256,
  pushCommandsBytesMax: 128 * KB,
  replyCodingsMax: 2,
  tunnelSilenceMs: second,
  certificatesKept: 256,
  markedSandboxesKept: 10_000,
} as const;
