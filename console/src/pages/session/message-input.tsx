import { Textarea, type TextareaProps } from "@mantine/core";

interface MessageInputProps extends TextareaProps {
  readonly onText: (text: string) => void;
}

/** Enter submits its form, and Shift+Enter begins a new line. */
export function MessageInput({ onText, ...props }: MessageInputProps) {
  return (
    <Textarea
      autosize
      maxRows={10}
      flex={1}
      onChange={(event) => onText(event.currentTarget.value)}
      onKeyDown={(event) => {
        if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
        event.preventDefault();
        event.currentTarget.form?.requestSubmit();
      }}
      {...props}
    />
  );
}
