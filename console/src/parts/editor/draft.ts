import type { ChangeEvent } from "react";
import { type Definition, listOf, valueAt, withValue } from "./definition.ts";

/** A definition as a form sees it. An input changes its own field and no other, so nothing unknown to the form is lost. */
export function draftOf(definition: Definition, onChange: (changed: Definition) => void) {
  const get = (path: string) => valueAt(definition, path);
  const set = (path: string, value: unknown) => onChange(withValue(definition, path, value));
  return {
    get,
    set,
    text(path: string) {
      const value = get(path);
      return {
        value: typeof value === "string" ? value : "",
        onChange: (given: string | ChangeEvent<{ value: string }>) =>
          set(path, (typeof given === "string" ? given : given.target.value) || undefined),
      };
    },
    flag: (path: string) => ({
      checked: get(path) === true,
      onChange: (event: ChangeEvent<HTMLInputElement>) => set(path, event.target.checked),
    }),
    /** Beside real items, the example would look like one more. */
    list: (path: string, example: string) => ({
      placeholder: listOf(get(path)).length > 0 ? undefined : `As in ${example}`,
      value: listOf(get(path)).map(String),
      onChange: (items: string[]) => set(path, items),
    }),
  };
}

export type Draft = ReturnType<typeof draftOf>;
