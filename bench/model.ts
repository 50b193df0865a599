import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";

export interface Turn {
  /** A call to make, or else the text that ends the turn. */
  readonly call?: { name: string; input: object };
  /** Or several at once. */
  readonly calls?: readonly { name: string; input: object }[];
  readonly text?: string;
  readonly status?: number;
  readonly afterMs?: number;
  /** The reply begins at once, and stops in the middle of its first block until this resolves. */
  readonly resumed?: Promise<unknown>;
}

/** Answers from the request's text, which it need not parse. */
export type Script = (body: string) => Turn | Promise<Turn>;

export const count = (body: string, needle: string) => body.split(needle).length - 1;

/** An instant model in Anthropic's format. Unlike the tests' model it checks nothing, so that it costs almost nothing. */
export async function startModel() {
  const scripts = new Map<string, Script>();
  const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
    void text(request).then(async (body) => {
      const turn = (await scripts.get(/"model":"([^"]+)"/.exec(body)?.[1] ?? "")?.(body)) ?? { status: 404 };
      if (turn.afterMs) await setTimeout(turn.afterMs, undefined, { ref: false });
      response.writeHead(turn.status ?? 200, { "content-type": "text/event-stream" });
      const reply = turn.status ? [] : frames(turn, Math.ceil(body.length / 4));
      if (turn.resumed) {
        response.write(reply.splice(0, 3).join(""));
        await turn.resumed;
      }
      response.end(reply.join(""));
    });
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    /** Returns the id of a model that answers with `script`. */
    add(script: Script, id = `bench-${scripts.size}`): string {
      scripts.set(id, script);
      return id;
    },
    [Symbol.dispose]: () => server.close().closeAllConnections(),
  };
}

export type BenchModel = Awaited<ReturnType<typeof startModel>>;

let callCount = 0;

function frames({ call, calls = call ? [call] : [], text: said = "done" }: Turn, inputTokens: number): string[] {
  const uses = calls.map(({ name, input }) => [
    { type: "tool_use", id: `toolu_${callCount++}`, name, input: {} },
    { type: "input_json_delta", partial_json: JSON.stringify(input) },
  ]);
  const words = [
    { type: "text", text: "" },
    { type: "text_delta", text: said },
  ];
  const stop_reason = uses.length > 0 ? "tool_use" : "end_turn";
  return [
    {
      type: "message_start",
      message: { id: `msg_${callCount++}`, role: "assistant", content: [], usage: { input_tokens: inputTokens } },
    },
    ...(uses.length > 0 ? uses : [words]).flatMap(([content_block, delta], index) => [
      { type: "content_block_start", index, content_block },
      { type: "content_block_delta", index, delta },
      { type: "content_block_stop", index },
    ]),
    { type: "message_delta", delta: { stop_reason }, usage: { output_tokens: 10 } },
    { type: "message_stop" },
  ].map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
}
