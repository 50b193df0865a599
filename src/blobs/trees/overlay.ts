/** How an overlay that is mounted without privilege marks a folder as opaque. */
export const opaqueAttribute = "user.overlay.opaque";
