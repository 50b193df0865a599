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
  mcpMessageBytesMax: 8 * MB,
  mcpMessagesPerSecondMax: 2000,
  mcpListPagesMax: 100,
  mcpListBytesMax: 4 * MB,
  mcpToolsMax: 1000,
  mcpSchemaCharsMax: 64 * KB,
  mcpDescriptionCharsMax: 8000,
  mcpResumesMax: 100,
  mcpResumeMsMin: 100,
  mcpIdleMs: 5 * minute,
  mcpIdleConnectionsMax: 1000,
  mcpCloseMs: 2 * second,
  stdioStartMs: 2 * minute,
  stdioServersLiveMax: 32,

  // Finding tools
  toolSearchAbove: 40,
  toolsFoundMax: 8,
  toolsLoadedMax: 40,
} as const;
