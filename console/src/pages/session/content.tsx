import { Text } from "@mantine/core";
import type { ResultBlock } from "drover/client";
import { Folded } from "../../parts/folded.tsx";
import { Outside } from "../../parts/markdown.tsx";
import classes from "./conversation.module.css";

/** A terminal's colour codes, which would only be noise here. */
// oxlint-disable-next-line no-control-regex
const colours = /\u001b\[[\d;]*m/g;

/** What a message or a tool's result holds. Only an image whose bytes are in the log is shown. */
export function Content({ blocks, isProse }: { blocks: readonly ResultBlock[]; isProse?: boolean }) {
  return blocks.map((block, index) => <Block key={index} block={block} isProse={isProse} />);
}

function Block({ block, isProse }: { block: ResultBlock; isProse?: boolean }) {
  switch (block.type) {
    case "text": {
      if (isProse) return <Folded text={block.text} kind="prose" lines={20} />;
      const text = block.text.replace(colours, "").replace(/^\n|\n$/g, "");
      return text && <Folded text={text} lines={4} lastLines={4} />;
    }
    case "search_result":
      return (
        <Text size="sm" style={{ overflowWrap: "anywhere" }}>
          <Outside href={block.source}>{block.title || block.source}</Outside>
          <Text span inherit c="dimmed" lineClamp={2}>
            {block.content.map(({ text }) => text).join(" ")}
          </Text>
        </Text>
      );
    case "image":
      if (block.source.type === "url") return <Attachment name="Image" url={block.source.url} />;
      return (
        <img
          className={classes.image}
          alt={isProse ? "Attached to the message" : "Returned by the call"}
          src={`data:${block.source.media_type};base64,${block.source.data}`}
        />
      );
    case "document":
      return (
        <>
          <Attachment
            name={block.title ? `Document: ${block.title}` : "Document"}
            url={block.source.type === "url" ? block.source.url : undefined}
          />
          {block.source.type === "text" && <Folded text={block.source.data} lines={6} />}
        </>
      );
  }
}

function Attachment({ name, url }: { name: string; url?: string }) {
  return (
    <Text size="sm" c="dimmed" style={{ overflowWrap: "anywhere" }}>
      <Outside href={url}>[{name}]</Outside>
    </Text>
  );
}
