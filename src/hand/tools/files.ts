import { imageSize } from "image-size";
import { imageMediaTypes, type ToolResult, textResult } from "../../protocol/content.ts";
import { limits } from "../../protocol/limits.ts";
import { quote } from "../../protocol/text.ts";
import type { SandboxToolInput } from "../../protocol/tools.ts";
import { runChecked, type ToolContext, ToolError } from "./script.ts";
import { splice } from "./splice.ts";

/** Every path is resolved by a program inside the sandbox, so no link can lead the host anywhere. */

function opening(path: string): string {
  return `file=${quote(path)}
    [[ -e $file ]] || fail "$file does not exist."
    [[ ! -d $file ]] || fail "$file is a folder."
    [[ -f $file ]] || fail "$file is not a regular file."
    [[ -r $file ]] || fail "$file cannot be read: permission denied."`;
}

async function readBytes(context: ToolContext, path: string, bytesMax: number): Promise<Buffer> {
  const script = `${opening(path)}; exec head -c ${bytesMax + 1} <"$file"`;
  const output = await runChecked(context, script, { stdoutBytesMax: bytesMax });
  if (output.total > bytesMax) throw new ToolError(`${path} is larger than ${bytesMax} bytes. Use bash for it.`);
  return output.bytes();
}

/** Writes beside the file and renames, so that a crash or a full disk leaves the old content whole. */
async function writeBytes(context: ToolContext, path: string, input: Buffer): Promise<void> {
  const script = `file=${quote(path)}
    [[ $file != */ && ! -d $file ]] || fail "$file is a folder."
    [[ ! -e $file || -f $file ]] || fail "$file is not a regular file."
    [[ ! -e $file || -w $file ]] || fail "$file cannot be written: permission denied."
    if [[ -L $file ]]; then file=$(realpath -m -- "$file"); fi
    [[ $file == /* ]] || file=./$file
    [[ -d \${file%/*}/ ]] || mkdir -p "\${file%/*}"
    draft=\${file%/*}/.drover-$BASHPID
    trap '[[ ! -e $draft ]] || rm -f "$draft"' EXIT
    cat >"$draft"
    if [[ -e $file ]]; then chmod --reference="$file" "$draft"; fi
    mv -f "$draft" "$file"`;
  await runChecked(context, script, { input });
}

export async function read(context: ToolContext, input: SandboxToolInput<"read">): Promise<ToolResult> {
  const path = input.file_path;
  if (/\.(png|jpe?g|gif|webp)$/i.test(path)) return image(path, await readBytes(context, path, limits.imageBytesMax));

  const [first = 1, last = 0] = input.view_range ?? [];
  if (first < 1 || (last > 0 && last < first)) {
    throw new ToolError("view_range must be [first, last], with first at least 1 and last not before it.");
  }
  const lines = input.view_range ? `sed -n '${last > 0 ? `${first},${last}p;${last}q` : `${first},$p`}'` : "cat";
  const script = `${opening(path)}; ${lines} <"$file" | head -c ${limits.readBytesMax + 1}`;
  const output = await runChecked(context, script, { stdoutBytesMax: limits.readBytesMax });
  const bytes = output.bytes();
  if (bytes.includes(0)) throw new ToolError(`${path} is not UTF-8 text. Use bash to look into it.`);

  const isCut = output.total > limits.readBytesMax;
  const text = new TextDecoder().decode(bytes, { stream: isCut });
  if (!isCut) return textResult(text || (input.view_range ? `(${path} has no line ${first})` : "(the file is empty)"));
  const line = first + text.split("\n").length - 1;
  return textResult(`${text}\n[Cut at ${limits.readBytesMax} bytes, in line ${line}. Use view_range to read on.]`);
}

function image(path: string, bytes: Buffer): ToolResult {
  const { type, width, height } = measure(path, bytes);
  // The content decides: providers reject an image whose stated type is not its real one.
  const media_type = imageMediaTypes.find((known) => known === `image/${type === "jpg" ? "jpeg" : type}`);
  if (!media_type) throw new ToolError(`${path} is not a PNG, JPEG, GIF or WebP image.`);
  if (Math.max(width, height) > limits.imageSidePixelsMax) {
    throw new ToolError(`${path} is ${width}×${height}. Shrink it to ${limits.imageSidePixelsMax} pixels a side.`);
  }
  return {
    content: [{ type: "image", source: { type: "base64", media_type, data: bytes.toString("base64") } }],
    is_error: false,
  };
}

function measure(path: string, bytes: Buffer) {
  try {
    return imageSize(bytes);
  } catch {
    throw new ToolError(`${path} is not a readable image.`);
  }
}

export async function write(context: ToolContext, input: SandboxToolInput<"write">): Promise<ToolResult> {
  const content = Buffer.from(input.content);
  await writeBytes(context, input.file_path, content);
  return textResult(`Wrote ${content.length} bytes to ${input.file_path}.`);
}

export async function edit(context: ToolContext, input: SandboxToolInput<"edit">): Promise<ToolResult> {
  const { content, count } = splice(await readBytes(context, input.file_path, limits.editBytesMax), input);
  await writeBytes(context, input.file_path, content);
  return textResult(`Replaced ${count} ${count === 1 ? "match" : "matches"} in ${input.file_path}.`);
}
