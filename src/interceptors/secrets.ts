import { secretsIn } from "../policy/scanners/secrets.ts";
import { replaceSpans } from "../policy/scanners/spans.ts";
import { editBlocks, editReply, promptEditor } from "../policy/texts.ts";
import { withNotes } from "../protocol/content.ts";
import { memoised } from "../session/context/size.ts";
import { type Interceptor, rewriting, type Scene } from "./interceptors.ts";

const marker = /\[redacted:[a-z_]{3,24}\]/;
const note = "Secrets in this result are redacted. Their source still holds them, so never write a marker back.";

export function redact(text: string): string {
  return replaceSpans(text, secretsIn(text), (kind) => `[redacted:${kind}]`);
}

const editorOf = memoised((_session: Scene["settings"]) => promptEditor(redact));

/** A redacted secret is kept nowhere, so nothing can put it back. */
export const secrets: Interceptor = {
  user_input({ content }) {
    const redacted = editBlocks(content, redact);
    return redacted === content ? undefined : { action: "rewrite", subject: { content: redacted } };
  },

  before_model: (prompt, { settings }) => rewriting(prompt, editorOf(settings)(prompt)),

  after_model: (reply) => rewriting(reply, editReply(reply, redact)),

  /** An agent that reads a file and writes it back would otherwise put the marker where the key was. */
  before_tool({ input }) {
    const [found] = marker.exec(JSON.stringify(input)) ?? [];
    if (!found) return undefined;
    const reason = `its input holds ${found}, which only stands for a secret and would take its place. Leave the marker out: edit around that value, or have a command read it from where it is`;
    return { action: "block", reason };
  },

  after_tool(subject) {
    const { result } = subject;
    const content = editBlocks(result.content, redact);
    if (content === result.content) return undefined;
    return { action: "rewrite", subject: { ...subject, result: withNotes({ ...result, content }, [note]) } };
  },
};
