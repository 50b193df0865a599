import { Select, TextInput } from "@mantine/core";
import type { Choice } from "../api/choices.ts";

interface ChooserProps {
  readonly label: string;
  readonly options: readonly Choice[];
  readonly withAsterisk?: boolean;
  readonly value?: string;
  readonly onChange: (id: string) => void;
}

/** Picks one of a kind. A key that may not list them can still name one. */
export function Chooser({ label, options, onChange, withAsterisk = false, ...rest }: ChooserProps) {
  const input = { ...rest, withAsterisk, required: true };
  return options.length > 0 ? (
    <Select
      label={label}
      data={options}
      searchable
      allowDeselect={false}
      onChange={(id) => onChange(id ?? "")}
      {...input}
    />
  ) : (
    <TextInput label={`${label} id`} onChange={({ target }) => onChange(target.value)} {...input} />
  );
}
