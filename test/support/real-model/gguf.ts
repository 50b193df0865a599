import * as gguf from "../../../src/models/local/gguf.ts";

export type Value = gguf.Value;

export interface Tensor extends Pick<gguf.Tensor, "name" | "shape"> {
  readonly type: "f32" | "q8";
  values(): Promise<Float32Array>;
}

const q8Block = { values: 32, bytes: 34 };

/** The product's writer, with the quantising that only a test model needs. */
export function writeGguf(path: string, metadata: Record<string, Value | Value[]>, tensors: readonly Tensor[]) {
  const encoded = tensors.map(
    (tensor): gguf.Tensor =>
      tensor.type === "q8"
        ? { ...tensor, type: "q8", bytes: () => tensor.values().then(quantize) }
        : { ...tensor, type: undefined, bytes: async () => new Uint8Array((await tensor.values()).buffer) },
  );
  return gguf.writeGguf(path, metadata, encoded);
}

/** Q8_0: each block is a 16-bit scale and 32 signed bytes. */
function quantize(values: Float32Array): Uint8Array {
  const out = new DataView(new ArrayBuffer((values.length / q8Block.values) * q8Block.bytes));
  for (let from = 0, to = 0; from < values.length; from += q8Block.values, to += q8Block.bytes) {
    let largest = 0;
    for (let i = 0; i < q8Block.values; i++) largest = Math.max(largest, Math.abs(values[from + i] ?? 0));
    out.setFloat16(to, largest / 127, true);
    const factor = largest && 127 / largest;
    for (let i = 0; i < q8Block.values; i++)
      out.setInt8(to + 2 + i, Math.floor((values[from + i] ?? 0) * factor + 0.5));
  }
  return new Uint8Array(out.buffer);
}
