import { type ToolResult, textResult } from "../../protocol/content.ts";
import { limits } from "../../protocol/limits.ts";
import type { SandboxToolInput } from "../../protocol/tools.ts";
import { quote, runChecked, type ToolContext } from "./script.ts";

/** Patterns are matched inside the sandbox, where one that runs away meets a deadline and stalls nobody else. */

export async function glob(context: ToolContext, { pattern, path }: SandboxToolInput<"glob">): Promise<ToolResult> {
  // Only the characters of a pattern stay unquoted, so an agent that has glob but not bash can run nothing.
  const word = pattern.replace(/[^*?[\]{},!^\w-]+/g, quote);
  const script = `folder=${quote(path ?? ".")}
    [[ -d $folder ]] || fail "$folder is not a folder."
    cd -- "$folder"
    shopt -s globstar nullglob dotglob
    for file in ${word}; do
      if [[ -f $file && (/$file != */.git/* || ${quote(pattern)} == *.git/*) ]]; then
        if [[ $file == /* ]]; then printf '%s\\0' "$file"; else printf '%s\\0' "\${PWD%/}/\${file#./}"; fi
      fi
    done | xargs -0r stat --printf '%.9Y %n\\0' | sort -z -k1,1rn -k2 | head -zn ${limits.globResultsMax + 1}`;
  const output = await runChecked(context, script, { stdoutBytesMax: limits.globResultsMax * 2 * limits.pathCharsMax });
  const records = output.text().split("\0").slice(0, -1);
  const files = records.slice(0, limits.globResultsMax).map((record) => record.slice(record.indexOf(" ") + 1));
  if (records.length > files.length) files.push(`[Only the newest ${files.length} are shown. Narrow the pattern.]`);
  return textResult([...new Set(files)].join("\n") || "No files match.");
}

export async function grep(context: ToolContext, { pattern, path }: SandboxToolInput<"grep">): Promise<ToolResult> {
  const bytesMax = limits.outputBytesMax;
  const crlfAware = pattern.replace(/(?<!\\)\$$/, () => "\\r?$");
  const script = `target=${quote(path ?? ".")}
    [[ -e $target ]] || fail "$target does not exist."
    pattern=${quote(crlfAware)}
    grep -P -e "$pattern" </dev/null || (($? == 1))
    grep -rnHIsP --exclude-dir=.git --exclude-dir=node_modules -e "$pattern" -- ${path ? '"$target"' : ""} |
      head -c ${bytesMax + 1}`;
  const output = await runChecked(context, script, { stdoutBytesMax: bytesMax });
  const isCut = output.total > bytesMax;
  const text = new TextDecoder().decode(output.bytes(), { stream: isCut });
  return textResult(
    isCut ? `${text}\n[Cut at ${bytesMax} bytes. Narrow the pattern or the path.]` : text || "No matches.",
  );
}
