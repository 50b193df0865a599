/** Names the tenant that the operator acts in. */
export const tenantHeader = "anthropic-workspace-id";

/** Carries the half of a sign-in that is not its cookie. */
export const csrfHeader = "drover-csrf-token";

/** The log's end when a stream opened. As `Last-Event-ID`, it resumes a stream that broke before its first event. */
export const positionHeader = "drover-position";

/** What a client asks to upgrade to, for a connection to a port in a sandbox. */
export const forwardProtocol = "drover-tcp";
