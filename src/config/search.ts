import { isAbsolute } from "node:path";
import { z } from "zod";
import { embeddingProviders } from "../memory/embedder.ts";
import { variable } from "../protocol/fields.ts";

const isLocalId = (id: string) => (id.endsWith(".gguf") ? isAbsolute(id) : /^\w[\w.-]*\/\w[\w.-]*$/.test(id));

const embedding = z
  .strictObject({
    provider: z.enum(embeddingProviders),
    id: z.string().min(1),
    base_url: z.url({ protocol: /^https?$/, error: "must be an http or https address" }).optional(),
    api_key_env: variable.optional(),
    query_prefix: z.string().default(""),
    document_prefix: z.string().default(""),
  })
  .superRefine((entry, context) => {
    const refuse = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
    if (entry.provider === "openai-compatible" && !entry.base_url) refuse("base_url", "is required for this provider");
    if (entry.provider !== "local") return;
    if (!isLocalId(entry.id)) refuse("id", "must be OWNER/NAME on the model hub, or the absolute path of a .gguf file");
    for (const key of ["base_url", "api_key_env"] as const) if (entry[key]) refuse(key, "is not for a local model");
  });

export const searchConfig = z.strictObject({ embedding: embedding.optional() }).prefault({});
