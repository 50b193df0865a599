import { useState } from "react";
import { useCaller } from "../../api/caller.ts";
import { useChange } from "../../api/queries.ts";

interface Draft {
  readonly text: string;
  /** Sending the same draft again, as when the answer was lost, adds nothing. */
  readonly idempotencyKey: string;
}

const drafted = (text: string): Draft => ({
  text,
  idempotencyKey: crypto.getRandomValues(new Uint32Array(4)).join("-"),
});

/** Text that is kept, also across a reload of the tab, until the server has taken it. */
export function useDraft(subject: string, send: (text: string, headers: Record<string, string>) => Promise<unknown>) {
  const item = `drover draft ${useCaller().key_id} ${subject}`;
  const [draft, setDraft] = useState(
    () => (JSON.parse(sessionStorage.getItem(item) ?? "null") as Draft) ?? drafted(""),
  );
  const setText = (text: string) => {
    const next = drafted(text);
    setDraft(next);
    sessionStorage.removeItem(item);
    // This throws if the text is too large to keep, by when the page has it all the same.
    if (text) sessionStorage.setItem(item, JSON.stringify(next));
  };
  const sending = useChange(() => send(draft.text, { "idempotency-key": draft.idempotencyKey }), {
    onDone: () => setText(""),
    quiet: true,
  });
  return { text: draft.text, setText, sending };
}
