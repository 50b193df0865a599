const KB = 1024;
const MB = 1024 * KB;
const second = 1000;
const minute = 60 * second;

export const sourcesLimits = {
  // HTTP and web tools
  httpHeadersMax: 32,
  httpReplyBytesMax: 4 * MB,
  webDomainsMax: 64,
  webUrlCharsMax: 8192,
  webReplyBytesMax: 8 * MB,
  webTextBytesMax: 512 * KB,
  webConvertMs: 15 * second,
  webConvertBytes: 512 * MB,
  webConvertersMax: 2,
  webConverterIdleMs: minute,
  webResultsMax: 10,
  webResultPagesMax: 3,
  webSiteHintsMax: 8,
  webExcerptCharsMax: 1000,

  // MCP servers
  mcpListMs: 30 * second,
  mcpRelistMs: 5 * second,
  mcpReplyBytesMax: 8 * MB,
  mcpServerRequestsMax: 100,
  mcpResumesMax: 100,
  mcpResumeMsMin: 100,
  mcpListPagesMax: 100,
  mcpToolsMax: 1000,
  mcpListCharsMax: 2_000_000,
  mcpSchemaCharsMax: 64_000,
  mcpSchemaBranchesMax: 64,
  mcpDescriptionCharsMax: 8000,
  mcpIdleMs: 5 * minute,
  mcpIdleConnectionsMax: 1000,
  mcpCloseMs: 2 * second,
  stdioStartMs: 2 * minute,
  stdioRepliesBytesMax: 16 * MB,
  stdioServersLiveMax: 32,

  // Finding tools
  toolSearchAbove: 40,
  toolSearchWordsMax: 16,
  toolsFoundMax: 8,
  toolsLoadedMax: 40,
} as const;
