/** A workspace at a time. With no event, it is as it is now. */
export interface Point {
  readonly session: string;
  readonly sandbox: string;
  readonly event_id?: string;
}

/** A path as people read it. The API spells a byte that is not UTF-8 as NUL and two hex digits. */
export const readable = (path: string) => path.replaceAll("\0", "\\x");
