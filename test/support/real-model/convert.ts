import assert from "node:assert/strict";
import { type FileHandle, open } from "node:fs/promises";
import { z } from "zod";
import { type Tensor, type Value, writeGguf } from "./gguf.ts";

const configSchema = z.object({
  hidden_size: z.int(),
  intermediate_size: z.int(),
  max_position_embeddings: z.int(),
  num_attention_heads: z.int(),
  num_hidden_layers: z.int(),
  num_key_value_heads: z.int(),
  rms_norm_eps: z.number(),
  rope_theta: z.number(),
  bos_token_id: z.int(),
  eos_token_id: z.int(),
});
type Config = z.infer<typeof configSchema>;

const tokenizerSchema = z.object({
  added_tokens: z.array(z.object({ id: z.int() })),
  model: z.object({ vocab: z.record(z.string(), z.int()), merges: z.array(z.string()) }),
});

const entrySchema = z.object({
  dtype: z.literal("BF16"),
  shape: z.array(z.int()),
  data_offsets: z.tuple([z.int(), z.int()]),
});

const ggufNames: Record<string, string> = {
  embed_tokens: "token_embd",
  norm: "output_norm",
  input_layernorm: "attn_norm",
  post_attention_layernorm: "ffn_norm",
  "self_attn.q_proj": "attn_q",
  "self_attn.k_proj": "attn_k",
  "self_attn.v_proj": "attn_v",
  "self_attn.o_proj": "attn_output",
  "mlp.gate_proj": "ffn_gate",
  "mlp.up_proj": "ffn_up",
  "mlp.down_proj": "ffn_down",
};

export interface Checkpoint {
  readonly weightsPath: string;
  /** The parsed config.json and tokenizer.json. */
  readonly config: unknown;
  readonly tokenizer: unknown;
  readonly chatTemplate: string;
}

/** Turns a SmolLM2 checkpoint into an 8-bit GGUF file that decodes greedily. */
export async function convert(checkpoint: Checkpoint, path: string): Promise<void> {
  const config = configSchema.parse(checkpoint.config);
  await using weights = await open(checkpoint.weightsPath);
  const metadata = {
    ...architecture(config),
    ...vocabulary(config, tokenizerSchema.parse(checkpoint.tokenizer)),
    "tokenizer.chat_template": checkpoint.chatTemplate,
    "general.sampling.temp": { f32: 0 },
  };
  await writeGguf(path, metadata, await tensorsOf(weights, config));
}

function architecture(config: Config): Record<string, Value> {
  return {
    "general.architecture": "llama",
    "llama.block_count": { u32: config.num_hidden_layers },
    "llama.context_length": { u32: config.max_position_embeddings },
    "llama.embedding_length": { u32: config.hidden_size },
    "llama.feed_forward_length": { u32: config.intermediate_size },
    "llama.attention.head_count": { u32: config.num_attention_heads },
    "llama.attention.head_count_kv": { u32: config.num_key_value_heads },
    "llama.attention.layer_norm_rms_epsilon": { f32: config.rms_norm_eps },
    "llama.rope.freq_base": { f32: config.rope_theta },
  };
}

function vocabulary(config: Config, tokenizer: z.infer<typeof tokenizerSchema>): Record<string, Value | Value[]> {
  const tokens = Object.entries(tokenizer.model.vocab).sort(([, a], [, b]) => a - b);
  const special = new Set(tokenizer.added_tokens.map((token) => token.id));
  const [normal, control] = [{ i32: 1 }, { i32: 3 }];
  return {
    "tokenizer.ggml.model": "gpt2",
    "tokenizer.ggml.pre": "smollm",
    "tokenizer.ggml.tokens": tokens.map(([token]) => token),
    "tokenizer.ggml.token_type": tokens.map(([, id]) => (special.has(id) ? control : normal)),
    "tokenizer.ggml.merges": tokenizer.model.merges,
    "tokenizer.ggml.bos_token_id": { u32: config.bos_token_id },
    "tokenizer.ggml.eos_token_id": { u32: config.eos_token_id },
    "tokenizer.ggml.add_bos_token": false,
  };
}

/** A safetensors file is the length of a JSON index, the index, then the data. */
async function tensorsOf(weights: FileHandle, config: Config): Promise<Tensor[]> {
  const indexBytes = Number((await readAt(weights, 0, 8)).readBigUInt64LE());
  const { __metadata__, ...index } = JSON.parse((await readAt(weights, 8, indexBytes)).toString());
  const headSize = config.hidden_size / config.num_attention_heads;

  return Object.entries(index).map(([key, entry]) => {
    const { shape, data_offsets } = entrySchema.parse(entry);
    const [start, end] = data_offsets;
    const [, layer, part = ""] = /^model\.(?:layers\.(\d+)\.)?(.+)\.weight$/.exec(key) ?? [];
    const name = ggufNames[part];
    assert(name, `unknown tensor ${key}`);
    return {
      name: `${layer ? `blk.${layer}.` : ""}${name}.weight`,
      shape,
      type: shape.length === 1 ? "f32" : "q8",
      async values() {
        const values = widen(await readAt(weights, 8 + indexBytes + start, end - start));
        return name === "attn_q" || name === "attn_k" ? interleave(values, config.hidden_size, headSize) : values;
      },
    };
  });
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
  assert.equal(bytesRead, length, "the weights are cut short");
  return buffer;
}

/** A bfloat16 is the upper half of a float32. */
function widen(bytes: Buffer): Float32Array {
  const halves = new Uint16Array(bytes.buffer, bytes.byteOffset, bytes.length / 2);
  const words = new Uint32Array(halves.length);
  for (let i = 0; i < halves.length; i++) words[i] = (halves[i] ?? 0) << 16;
  return new Float32Array(words.buffer);
}

/** The checkpoint rotates row i of a head with row i + half. llama.cpp rotates neighbouring rows. */
function interleave(values: Float32Array, width: number, headSize: number): Float32Array {
  const out = new Float32Array(values.length);
  for (let row = 0; row < values.length / width; row++) {
    const inHead = row % headSize;
    const from = row - inHead + (inHead >> 1) + (inHead % 2) * (headSize / 2);
    out.set(values.subarray(from * width, (from + 1) * width), row * width);
  }
  return out;
}
