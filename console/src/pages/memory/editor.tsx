import { Textarea, TextInput } from "@mantine/core";
import type { ReplyOf } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import type { Definition } from "../../parts/editor/definition.ts";
import { Editor } from "../../parts/editor/editor.tsx";
import type { Kind } from "../../parts/editor/kind.ts";

const path = "/v1/memory_stores/:store/memories/:memory";
type Memory = ReplyOf<"GET", typeof path>;

/** A text area gives line feeds only, so a file whose lines all end in CRLF is edited without them and gets them back. */
const isCrlf = ({ content }: Memory) => /\r\n/.test(content ?? "") && !/(?<!\r)\n/.test(content ?? "");

function bodyOf(definition: Definition, base?: Memory) {
  const { path = "", content = "" } = definition as { path?: string; content?: string };
  return { path, content: base && isCrlf(base) ? content.replace(/\r?\n/g, "\r\n") : content };
}

function kindIn(store: string): Kind<Memory> {
  return {
    home: `/memory/${store}`,
    blank: { path: "/" },
    withoutYaml: true,
    definitionOf: (memory) => ({
      path: memory.path,
      content: (isCrlf(memory) ? memory.content?.replaceAll("\r\n", "\n") : memory.content) || undefined,
    }),
    read: (memory) => drover.get(path, { params: { store, memory } }),
    create: (definition) =>
      drover.post("/v1/memory_stores/:store/memories", { params: { store }, body: bodyOf(definition) }),
    replace: (base, definition) =>
      drover.post(path, {
        params: { store, memory: base.id },
        body: {
          ...bodyOf(definition, base),
          precondition: { type: "content_sha256", content_sha256: base.content_sha256 },
        },
      }),
  };
}

export function MemoryEditor({ store, memory }: { store: string; memory?: Memory }) {
  return (
    <Editor key={memory?.id} kind={kindIn(store)} resource={memory}>
      {(draft) => (
        <>
          <TextInput label="Path" description="As in /people/preferences.md" required {...draft.text("path")} />
          <Textarea
            label="Content"
            autosize
            minRows={12}
            styles={{ input: { fontFamily: "var(--mantine-font-family-monospace)" } }}
            {...draft.text("content")}
          />
        </>
      )}
    </Editor>
  );
}
