import type { ToolResult } from "../../protocol/content.ts";
import { proxyPort } from "../../protocol/egress.ts";
import { imageEnvPath } from "../../protocol/image.ts";
import { limits } from "../../protocol/limits.ts";
import { shellStatePath } from "../../protocol/sandbox.ts";
import { quote } from "../../protocol/text.ts";
import type { SandboxToolInput } from "../../protocol/tools.ts";
import { labelOf, shellOf } from "../caller.ts";
import { startBridge } from "../drivers/bridge.ts";
import { type CallContext, type Ran, runChecked, runScript } from "./script.ts";

/**
 * Makes fresh processes look like one lasting shell. An EXIT trap alone would lose the state to a command that sets
 * its own trap or calls `exec`, so `exit`, `exec`, errors and the command's end all save it too. The file is written
 * in place, as truncating would make ext4 flush it; the `return` at its end hides what is left of a longer one.
 * It is all one line, so that errors name the command's own line numbers.
 */
const preludeFor = (stateFile: string) =>
  [
    `{ if [[ -e ${stateFile} ]]; then . ${stateFile}; else . ${imageEnvPath}; fi; } 2>/dev/null;`,
    `_drover_save() { { local status=$? -; set +eux; if ((BASH_SUBSHELL == \${1:-0})); then`,
    `{ builtin shopt -p extglob; builtin declare -px; builtin declare -f;`,
    `builtin printf 'builtin cd -- %q\\nOLDPWD=%q\\nreturn\\n' "$PWD" "$OLDPWD"; } 1<>${stateFile};`,
    `fi; return $status; } 2>/dev/null; };`,
    `exit() { _drover_save && :; _drover_saved=$?; builtin exit "\${@-$_drover_saved}"; };`,
    `shopt -s expand_aliases; alias exec='exec $(_drover_save 1)';`,
    `trap '[[ -v _drover_saved ]] || _drover_save || :' EXIT; trap '_drover_save && :' ERR;`,
  ].join(" ");

const proxyExports = (user = "") => {
  const url = `http://${user}127.0.0.1:${proxyPort}`;
  return `export {http,https}_proxy=${url} {HTTP,HTTPS}_PROXY=${url}`;
};

/** Points programs at the proxy, and starts the bridge to its socket unless that is running. One line, as above. */
const bridge = [
  `${proxyExports()} {no_proxy,NO_PROXY}=localhost,127.0.0.1,::1 NODE_USE_ENV_PROXY=1;`,
  startBridge,
].join(" ");

export const bridgeOf = ({ proxyVariables }: CallContext) => (proxyVariables ? bridge : "");

/** They replace those that an earlier command was given, and that the shell's state has kept. */
export function exportsOf(context: CallContext): string {
  const { proxyVariables, thread } = context;
  const label = labelOf(context);
  const given = Object.entries(proxyVariables ?? {});
  const all = given.length > 0 ? [...given, ["DROVER_GIVEN", given.map(([name]) => name).join(" ")] as const] : [];
  return [
    "builtin unset -v $DROVER_GIVEN DROVER_GIVEN;",
    ...all.map(([name, value]) => `export ${name}=${quote(value)};`),
    `export DROVER_SHELL=${label};`,
    // This is how the proxy tells threads apart. Git would wait to be asked for the name.
    ...(proxyVariables && thread ? [`${proxyExports(`${label}:-@`)} GIT_HTTP_PROXY_AUTHMETHOD=basic;`] : []),
  ].join(" ");
}

/** Ends what one shell has left running: each process that bears its label, with the group that it is in. */
const endingAllOf = (label: string) => `
  for folder in /proc/[0-9]*; do
    variables=(); mapfile -d "" variables <$folder/environ || continue
    for variable in "\${variables[@]}"; do
      [[ $variable == DROVER_SHELL=${label} ]] || continue
      read -rd "" stat <$folder/stat || :
      set -- \${stat##*) }
      if (($3 > 1)); then kill -KILL -- "-$3" || :; fi
    done
  done 2>/dev/null`;

export async function bash(context: CallContext, input: SandboxToolInput<"bash">): Promise<ToolResult> {
  const stateFile = shellStatePath(shellOf(context));
  if (input.restart) {
    await (context.restart?.() ?? runScript(context, endingAllOf(labelOf(context))));
    await runChecked(context, `rm -f ${stateFile}`);
  }
  if (!input.command?.trim()) return { content: [{ type: "text", text: "The shell was restarted." }], is_error: false };

  const timeoutMs = input.timeout_ms || limits.commandMs;
  const ran = await runScript(
    context,
    `${bridgeOf(context)} ${preludeFor(stateFile)} ${exportsOf(context)} eval ${quote(input.command)}; { exit; } 2>/dev/null`,
    { timeoutMs },
  );
  return { content: [{ type: "text", text: report(ran, timeoutMs) }], is_error: ran.end !== 0 };
}

function report({ end, stdout, stderr }: Ran, timeoutMs: number): string {
  // The two streams share the limit, and one may use what the other leaves.
  const share = (other: number) => limits.outputBytesMax - Math.min(other, limits.outputBytesMax / 2);
  const pieces = [stdout.text(share(stderr.total)), stderr.text(share(stdout.total)), describeEnd(end, timeoutMs)];
  const text = pieces
    .filter(Boolean)
    .reduce((all, piece) => (!all || all.endsWith("\n") ? all + piece : `${all}\n${piece}`), "");
  return text || "(no output)";
}

function describeEnd(end: Ran["end"], timeoutMs: number): string {
  switch (end) {
    case "interrupted":
      return "[The user interrupted this command.]";
    case "timed_out":
      return `[The command timed out after ${timeoutMs} ms and was stopped.]`;
    case "flooded":
      return `[The command printed over ${limits.floodBytesMax} bytes and was stopped.]`;
    case "killed":
      return "[The command was killed.]";
    default:
      return end === 0 ? "" : `[exit code ${end}]`;
  }
}
