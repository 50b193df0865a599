import { type ToolResult, textResult } from "../../protocol/content.ts";
import { limits } from "../../protocol/limits.ts";
import { quote } from "../../protocol/text.ts";
import type { SandboxToolInput } from "../../protocol/tools.ts";
import { checked, failureOf, runChecked, runScript, type ToolContext } from "./script.ts";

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
    skipped=()
    for name in .git node_modules; do [[ /$target/ == */$name/* ]] || skipped+=(--exclude-dir=$name); done
    # Bytes that are not UTF-8 must not hide their line, so an ASCII pattern is matched byte by byte.
    ${/^\p{ASCII}*$/u.test(pattern) ? "export LC_ALL=C" : ""}
    grep -rnHIP "\${skipped[@]}" -e "$pattern" -- ${path ? '"$target"' : ""} | head -c ${bytesMax + 1}
    exit $((PIPESTATUS[0] == 2))`;
  const { end, stdout, stderr } = await runScript(context, checked(script), { stdoutBytesMax: bytesMax });
  const isCut = stdout.total > bytesMax;
  const text = new TextDecoder().decode(stdout.bytes(), { stream: isCut });
  // A file that could not be searched does not void the matches in the others.
  if (end !== 0 && !(end === 1 && text)) throw failureOf(end, stderr);
  if (isCut) return textResult(`${text}\n[Cut at ${bytesMax} bytes. Narrow the pattern or the path.]`);
  return textResult(
    end === 0 ? text || "No matches." : `${text}[Not all could be searched: ${stderr.text(2000).trim()}]`,
  );
}
