import { errorResult, type ToolResult } from "../protocol/content.ts";
import { messageOf } from "../protocol/errors.ts";
import type { HandRequestOf } from "../protocol/hand.ts";
import { quote } from "../protocol/text.ts";
import { runChecked, type ToolContext } from "./tools/script.ts";

/** The gateway judges a path by its text. Only the guest knows where its links lead. Returns the refusal, if there is one. */
export async function checkRoots(
  context: ToolContext,
  bounds: HandRequestOf<"execute">["roots"],
): Promise<ToolResult | undefined> {
  if (!bounds?.length) return undefined;
  // Read up to a NUL, as `$(...)` would drop a name's last line breaks.
  const resolve = `resolve() { IFS= read -rd '' "$1" < <(realpath -mz -- "$2") || fail "$2 cannot be resolved"; }`;
  const checks = bounds.map(({ path, roots }) => {
    const complaint = quote(`${path} leads out of ${roots.join(", ")} by a link`);
    return `resolve path ${quote(path)}; inside=
      for given in ${roots.map(quote).join(" ")}; do resolve root "$given"; [[ $path/ != "\${root%/}"/* ]] || inside=1; done
      [[ $inside ]] || fail ${complaint}`;
  });
  return runChecked(context, [resolve, ...checks].join("\n")).then(
    () => undefined,
    (error: unknown) => errorResult(`The call was not run: ${messageOf(error).replace(/\.$/, "")}.`),
  );
}
