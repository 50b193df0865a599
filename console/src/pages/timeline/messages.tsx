import { Badge, Stack } from "@mantine/core";
import type { FactOf, PromptMessage, PromptPart } from "drover/client";
import { CallInput } from "../../parts/call.tsx";
import { Folded } from "../../parts/folded.tsx";
import { Labelled } from "../../parts/labelled.tsx";
import classes from "./timeline.module.css";

/** A prompt's messages, character for character: this is what the model read, so nothing is rendered as Markdown. */

const images = /^image\/(png|jpeg|gif|webp)$/;

function Parts({ parts }: { parts: readonly PromptPart[] }) {
  return parts.map((part, index) => {
    if (part.type === "text") return <Folded key={index} text={part.text} />;
    const { media_type, source } = part;
    if ("data" in source && images.test(media_type))
      return (
        <img
          key={index}
          className={classes.media}
          alt="Shown to the model"
          src={`data:${media_type};base64,${source.data}`}
        />
      );
    return <Folded key={index} text={`[${media_type}${"url" in source ? ` at ${source.url}` : ""}]`} />;
  });
}

export function ReplyParts({ parts }: { parts: readonly FactOf<"model.replied">["parts"][number][] }) {
  return parts.map((part, index) =>
    part.type === "tool_call" ? (
      <Labelled key={index} label={`Call to ${part.name}`}>
        <CallInput name={part.name} input={part.input} lines={12} />
      </Labelled>
    ) : (
      <Labelled key={index} label={part.type === "text" ? "Reply" : "Reasoning"}>
        <Folded text={part.text} />
      </Labelled>
    ),
  );
}

const roles = { user: "User", assistant: "Model", tool: "Tool" };

export function Message({ message, isNew }: { message: PromptMessage; isNew: boolean }) {
  return (
    <li className={classes.message} data-new={isNew || undefined}>
      <div>
        {roles[message.role]}
        {isNew && <Badge size="sm">New</Badge>}
      </div>
      <Stack gap={6} miw={0}>
        {message.role === "user" && <Parts parts={message.parts} />}
        {message.role === "assistant" && <ReplyParts parts={message.parts} />}
        {message.role === "tool" &&
          message.results.map(({ call_id, name, is_error, parts }) => (
            <Labelled key={call_id} label={`${is_error ? "Error from" : "Result of"} ${name}`}>
              <Parts parts={parts} />
            </Labelled>
          ))}
      </Stack>
    </li>
  );
}
