import { deltas, demand, finishOf, type Json, message, usageOf, type Wire } from "./shapes.ts";

const textOf = (parts: Json[]) =>
  parts.flatMap((part) => (part.text !== undefined && !part.thought ? [part.text] : [])).join("\n");
const imagesIn = (parts: Json[]) => parts.filter((part) => part.inlineData || part.fileData).length;

export const gemini: Wire = {
  read(body) {
    const messages = body.contents.flatMap(({ role, parts }: Json) => {
      demand(parts.length > 0, "contents.parts must not be empty");
      const having = (key: string) => parts.flatMap((part: Json) => part[key] ?? []);
      if (role === "model") {
        const calls = having("functionCall").map(({ id, name, args }: Json) => ({ id, name, input: args }));
        const reasoning = having("thoughtSignature")
          .filter((signature: string) => signature !== "skip_thought_signature_validator")
          .map((signature: string) => ({ text: "", signature }));
        return message("assistant", { text: textOf(parts), calls, reasoning });
      }
      const results = having("functionResponse").map((result: Json) =>
        message("tool", {
          callId: result.id,
          text: String(result.response.content ?? result.response.error),
          images: imagesIn([...parts, ...(result.parts ?? [])]),
        }),
      );
      return results.length > 0 ? results : message("user", { text: textOf(parts), images: imagesIn(parts) });
    });
    const tools = (body.tools ?? []).flatMap((tool: Json) =>
      tool.functionDeclarations.map((declared: Json) => declared.name),
    );
    return { system: textOf(body.systemInstruction?.parts ?? []), tools, messages };
  },

  write(reply, signature) {
    const { input, output, cached } = usageOf(reply);
    const parts = [
      ...(reply.reasoning ? [{ text: reply.reasoning, thought: true }] : []),
      ...deltas(reply).map((text) => ({ text })),
      ...(reply.calls ?? []).map((call, index) => ({
        functionCall: { name: call.name, args: call.input ?? {} },
        thoughtSignature: reply.reasoning && index === 0 ? signature : undefined,
      })),
    ];
    const finishReason = { stop: "STOP", tool: "STOP", length: "MAX_TOKENS", refusal: "SAFETY" }[finishOf(reply)];
    const usageMetadata = { promptTokenCount: input, candidatesTokenCount: output, cachedContentTokenCount: cached };
    return {
      events: parts.map((part) => ({ candidates: [{ content: { role: "model", parts: [part] } }] })),
      closing: [{ candidates: [{ finishReason }], usageMetadata }],
      error: { error: { code: 503, status: "UNAVAILABLE", message: "The model is overloaded." } },
    };
  },
};
