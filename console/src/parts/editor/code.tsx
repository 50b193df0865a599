import { Paper } from "@mantine/core";
import classes from "./code.module.css";

/** A text area with numbered lines, so that a complaint can name one. */
export function CodeInput({
  label,
  value,
  onChange,
}: {
  label: string;
  value: string;
  onChange: (text: string) => void;
}) {
  const lines = value.split("\n");
  return (
    <Paper className={classes.frame}>
      <div className={classes.numbers} aria-hidden>
        {lines.map((_, index) => index + 1).join("\n")}
      </div>
      <textarea
        className={classes.text}
        aria-label={label}
        rows={Math.max(lines.length + 1, 16)}
        wrap="off"
        spellCheck={false}
        autoCapitalize="off"
        value={value}
        onChange={(event) => onChange(event.currentTarget.value)}
      />
    </Paper>
  );
}
