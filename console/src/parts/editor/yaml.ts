import { isNode, LineCounter, parseDocument, stringify } from "yaml";
import { type Definition, isMap } from "./definition.ts";

export function toYaml(definition: Definition): string {
  return stringify(definition, { lineWidth: 0, aliasDuplicateObjects: false });
}

function parsed(text: string) {
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true });
  return { document, lineAt: (offset: number) => lineCounter.linePos(offset).line };
}

/** Throws an error that names the line. */
export function fromYaml(text: string): Definition {
  const { document, lineAt } = parsed(text);
  const [fault] = document.errors;
  if (fault) throw new Error(`Line ${lineAt(fault.pos[0])}: ${fault.message}`);
  const value: unknown = document.toJS();
  if (!isMap(value)) throw new Error("The definition must be a map of fields, such as `name: …`.");
  return value;
}

/** The server's complaint begins with a field's path, as in `tools[0].name: …`. This adds that field's line. */
export function withLine(complaint: string, text: string): string {
  const { document, lineAt } = parsed(text);
  const path = /^[\w.[\]-]+(?=: )/.exec(complaint)?.[0].match(/[\w-]+/g) ?? [];
  const deepest = path.map((_, index) => document.getIn(path.slice(0, index + 1), true)).findLast(isNode);
  return deepest?.range ? `Line ${lineAt(deepest.range[0])}: ${complaint}` : complaint;
}
