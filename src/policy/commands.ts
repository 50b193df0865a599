/**
 * A fixed list of commands. A prefix of a shell command is no boundary, so only a small part of bash is read at all:
 * words, quotes that expand nothing, and `;`, `&&`, `||` or `|` between commands, each of which must be on the list.
 */

const token = /[ \t]+|(&&|\|\||[;|\n])|([\p{L}\p{N}_@%+=:,./*?~^-]+)|'([^']*)'|"([^"$`\\]*)"/uy;

/** Each command's words, or nothing if the text holds anything else. */
function commandsIn(text: string): string[][] | undefined {
  const commands: string[][] = [];
  let words: string[] = [];
  let isInWord = false;
  for (let at = 0; at < text.length; at = token.lastIndex) {
    token.lastIndex = at;
    const match = token.exec(text);
    if (!match) return undefined;
    const [, separator, bare, single, double] = match;
    const piece = bare ?? single ?? double;
    if (piece !== undefined) words.push((isInWord ? words.pop() : "") + piece);
    isInWord = piece !== undefined;
    if (separator) {
      commands.push(words);
      words = [];
    }
  }
  return [...commands, words].filter((command) => command.length > 0);
}

/** A pattern is one command, whose last word may be `*` for any further words. */
export function patternProblem(pattern: string): string | undefined {
  const [words, ...more] = commandsIn(pattern) ?? [];
  const fixed = words?.at(-1) === "*" ? words.slice(0, -1) : words;
  const isSound = fixed?.length && more.length === 0 && fixed.every((word) => !/[*?]/.test(word));
  return isSound ? undefined : `${JSON.stringify(pattern)} must be one plain command, with * only as its last word`;
}

export function commandViolation(text: string, allowed: readonly string[]): string | undefined {
  const list = `The allowed commands are: ${allowed.join("; ") || "none"}`;
  const commands = commandsIn(text);
  if (!commands) return `uses more of the shell than plain words and quotes. ${list}`;
  const patterns = allowed.flatMap((pattern) => commandsIn(pattern) ?? []);
  return commands.every((words) => patterns.some((pattern) => fits(pattern, words)))
    ? undefined
    : `is not on the list. ${list}`;
}

function fits(pattern: readonly string[], words: readonly string[]): boolean {
  const isOpen = pattern.at(-1) === "*";
  const fixed = isOpen ? pattern.slice(0, -1) : pattern;
  return (isOpen || words.length === fixed.length) && fixed.every((word, index) => word === words[index]);
}
