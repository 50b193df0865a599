import { guestPaths } from "../../protocol/sandbox.ts";
import { quote } from "../../protocol/text.ts";

/** The sandbox decides where home and the proxy are, and bash lets nobody set the rest. */
const reserved =
  /^(HOME|(OLD)?PWD|(https?|all|no)_proxy|(HTTPS?|ALL|NO)_PROXY|E?UID|PPID|SHELLOPTS|BASHOPTS|BASH_VERSINFO)$/;

/** An image's `NAME=value` pairs as bash. Names that bash cannot hold are left out. */
export function envScriptOf(env: readonly string[]): string {
  const lines = env.flatMap((pair) => {
    const [, name, value = ""] = /^([A-Za-z_]\w*)=([^\0]*)$/.exec(pair) ?? [];
    if (!name || reserved.test(name)) return [];
    // An environment's packages stay first, and the sandbox's own tools within reach.
    if (name === "PATH") return value ? `export PATH=${quote(`${guestPaths.home}/.local/bin:${value}`)}:"$PATH"\n` : [];
    return `export ${name}=${quote(value)}\n`;
  });
  return lines.join("");
}
