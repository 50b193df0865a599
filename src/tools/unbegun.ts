/** The call has not begun, and cannot on the journal that its intent names. It goes back for a new intent. */
export class Unbegun extends Error {}
