export const interceptorsLimits = {
  // Interceptors
  interceptorsMax: 64,
  interceptorMs: 5000,
  interceptorMsMax: 300_000,
  interceptorAnswerBytesMax: 64 * 1024 * 1024,
  interceptorReasonCharsMax: 500,
  detectorMs: 60_000,
  detectorPieceChars: 12_000,
  detectorOverlapChars: 400,
  detectorPiecesMax: 64,
  detectorRequestsAtOnce: 4,
  skillFindingsMax: 50,
  skillScansCachedMax: 1000,
} as const;
