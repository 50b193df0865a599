import { open } from "node:fs/promises";

export type Value = string | boolean | { u32: number } | { i32: number } | { f32: number };

export interface Tensor {
  readonly name: string;
  /** Outermost first, as in safetensors. */
  readonly shape: readonly number[];
  /** Without it, 32-bit floats. Q8_0 packs 32 values into 34 bytes. */
  readonly type?: "q8";
  bytes(): Promise<Uint8Array>;
}

const alignment = 32;

/** Writes GGUF version 3, with one tensor in memory at a time. */
export async function writeGguf(path: string, metadata: Record<string, Value | Value[]>, tensors: readonly Tensor[]) {
  const header = [Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(Object.keys(metadata).length)];
  for (const [key, value] of Object.entries(metadata)) {
    const { type, bytes } = encode(value);
    header.push(text(key), u32(type), bytes);
  }
  let offset = 0;
  for (const { name, shape, type } of tensors) {
    header.push(text(name), u32(shape.length), ...shape.toReversed().map(u64), u32(type ? 8 : 0), u64(offset));
    offset += aligned(shape.reduce((a, b) => a * b, type ? 34 / 32 : 4));
  }

  await using file = await open(path, "w");
  const append = (bytes: Uint8Array) => file.appendFile(Buffer.concat([bytes], aligned(bytes.length)));
  await append(Buffer.concat(header));
  for (const tensor of tensors) await append(await tensor.bytes());
  await file.sync();
}

function encode(value: Value | Value[]): { type: number; bytes: Buffer } {
  if (Array.isArray(value)) {
    const items = value.map(encode);
    const head = [u32(items[0]?.type ?? 0), u64(items.length)];
    return { type: 9, bytes: Buffer.concat(head.concat(items.map((item) => item.bytes))) };
  }
  if (typeof value === "string") return { type: 8, bytes: text(value) };
  if (typeof value === "boolean") return { type: 7, bytes: Buffer.of(Number(value)) };
  if ("u32" in value) return { type: 4, bytes: u32(value.u32) };
  if ("i32" in value) return { type: 5, bytes: Buffer.from(Int32Array.of(value.i32).buffer) };
  return { type: 6, bytes: Buffer.from(Float32Array.of(value.f32).buffer) };
}

const aligned = (bytes: number) => Math.ceil(bytes / alignment) * alignment;
const u32 = (value: number): Buffer => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value: number): Buffer => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const text = (value: string): Buffer => Buffer.concat([u64(Buffer.byteLength(value)), Buffer.from(value)]);
