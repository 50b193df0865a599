import { type FileHandle, open } from "node:fs/promises";
import { z } from "zod";
import { type Tensor, type Value, writeGguf } from "./gguf.ts";

/** The JSON files of a sentence-transformers model, as far as llama.cpp can follow them. */
export const bertFiles = z.object({
  "config.json": z.object({
    model_type: z.literal("bert"),
    hidden_act: z.literal("gelu"),
    hidden_size: z.int(),
    intermediate_size: z.int(),
    layer_norm_eps: z.number(),
    max_position_embeddings: z.int(),
    num_attention_heads: z.int(),
    num_hidden_layers: z.int(),
    type_vocab_size: z.int(),
  }),
  "tokenizer.json": z.object({
    model: z.object({ type: z.literal("WordPiece"), vocab: z.record(z.string(), z.int()) }),
  }),
  "1_Pooling/config.json": z
    .object({ pooling_mode_mean_tokens: z.boolean(), pooling_mode_cls_token: z.boolean() })
    .refine((modes) => modes.pooling_mode_mean_tokens !== modes.pooling_mode_cls_token, "must pool by mean or by CLS"),
});

type BertFiles = z.infer<typeof bertFiles>;

const tensorEntry = z.object({
  dtype: z.literal("F32", "the weights must be 32-bit floats"),
  shape: z.array(z.int()),
  data_offsets: z.tuple([z.int(), z.int()]),
});

const ggufNames: Record<string, string> = {
  word_embeddings: "token_embd",
  position_embeddings: "position_embd",
  token_type_embeddings: "token_types",
  LayerNorm: "token_embd_norm",
  "attention.self.query": "attn_q",
  "attention.self.key": "attn_k",
  "attention.self.value": "attn_v",
  "attention.output.dense": "attn_output",
  "attention.output.LayerNorm": "attn_output_norm",
  "intermediate.dense": "ffn_up",
  "output.dense": "ffn_down",
  "output.LayerNorm": "layer_output_norm",
};

/** Repacks a BERT checkpoint for llama.cpp. The weights are copied as they are, so it is all reading and writing. */
export async function convertBert(files: BertFiles, weightsPath: string, path: string): Promise<void> {
  const config = files["config.json"];
  await using weights = await open(weightsPath);
  const metadata = {
    "general.architecture": "bert",
    "bert.block_count": { u32: config.num_hidden_layers },
    "bert.context_length": { u32: config.max_position_embeddings },
    "bert.embedding_length": { u32: config.hidden_size },
    "bert.feed_forward_length": { u32: config.intermediate_size },
    "bert.attention.head_count": { u32: config.num_attention_heads },
    "bert.attention.layer_norm_epsilon": { f32: config.layer_norm_eps },
    "bert.attention.causal": false,
    "bert.pooling_type": { u32: files["1_Pooling/config.json"].pooling_mode_mean_tokens ? 1 : 2 },
    "tokenizer.ggml.token_type_count": { u32: config.type_vocab_size },
    ...vocabulary(files["tokenizer.json"].model.vocab),
  };
  await writeGguf(path, metadata, await tensorsOf(weights));
}

function vocabulary(vocab: Record<string, number>): Record<string, Value | Value[]> {
  const tokens = Object.entries(vocab)
    .sort(([, a], [, b]) => a - b)
    .map(([token]) => token);
  const isControl = (token: string) => /^\[.+\]$/.test(token);
  // WordPiece marks the pieces that go on with a word, and llama.cpp those that start one.
  const respell = (token: string) => (isControl(token) ? token : token.startsWith("##") ? token.slice(2) : `▁${token}`);
  const idOf = (token: string) => ({ u32: tokens.indexOf(token) });
  return {
    "tokenizer.ggml.model": "bert",
    "tokenizer.ggml.tokens": tokens.map(respell),
    "tokenizer.ggml.token_type": tokens.map((token) => ({ i32: isControl(token) ? 3 : 1 })),
    "tokenizer.ggml.bos_token_id": idOf("[CLS]"),
    "tokenizer.ggml.seperator_token_id": idOf("[SEP]"),
    "tokenizer.ggml.unknown_token_id": idOf("[UNK]"),
    "tokenizer.ggml.padding_token_id": idOf("[PAD]"),
  };
}

/** A safetensors file is the length of a JSON index, the index, then the data. */
async function tensorsOf(weights: FileHandle): Promise<Tensor[]> {
  const indexBytes = Number((await readAt(weights, 0, 8)).readBigUInt64LE());
  const index = JSON.parse((await readAt(weights, 8, indexBytes)).toString()) as object;
  return Object.entries(index).flatMap(([key, entry]) => {
    const [, layer, part = "", kind] = /(?:embeddings|encoder\.layer\.(\d+))\.(.+)\.(weight|bias)$/.exec(key) ?? [];
    const name = ggufNames[part];
    // The pooler and the position ids play no part in an embedding.
    if (!name) return [];
    const {
      shape,
      data_offsets: [start, end],
    } = tensorEntry.parse(entry);
    const bytes = () => readAt(weights, 8 + indexBytes + start, end - start);
    return [{ name: `${layer ? `blk.${layer}.` : ""}${name}.${kind}`, shape, bytes }];
  });
}

async function readAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(length), 0, length, position);
  if (bytesRead < length) throw new Error("the weights are cut short");
  return buffer;
}
