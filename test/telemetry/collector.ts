import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { onLoopback } from "../support/network.ts";
import { until } from "../support/processes.ts";
import type { Json } from "../support/scripted/shapes.ts";

/** An OTLP receiver. It reads protobuf by the field numbers of `opentelemetry/proto/trace/v1`, with none of the exporter's code. */

type Fields = Record<number, Json[]>;

function fieldsOf(bytes: Buffer = Buffer.alloc(0)): Fields {
  const fields: Fields = {};
  let at = 0;
  const take = (length: number) => bytes.subarray(at, (at += length));
  function varint(): number {
    const byte = bytes.readUint8(at++);
    return byte < 128 ? byte : byte - 128 + 128 * varint();
  }
  while (at < bytes.length) {
    const tag = varint();
    const type = tag & 7;
    (fields[tag >> 3] ??= []).push(type === 0 ? varint() : take(type === 2 ? varint() : type === 1 ? 8 : 4));
  }
  return fields;
}

function anyValue(bytes: Buffer): Json {
  const { 1: text, 2: flag, 3: integer, 4: double, 5: list } = fieldsOf(bytes);
  if (list) return (fieldsOf(list[0])[1] ?? []).map(anyValue);
  return text?.[0].toString() ?? integer?.[0] ?? double?.[0].readDoubleLE() ?? flag?.[0] === 1;
}

const attributesOf = (pairs: Buffer[] = []): Json =>
  Object.fromEntries(pairs.map(fieldsOf).map((pair) => [`${pair[1]?.[0]}`, anyValue(pair[2]?.[0])]));

function spanOf(fields: Fields, resource: Json) {
  const hex = (field: number, from = fields): string | undefined => from[field]?.[0].toString("hex");
  const ms = (field: number) => Number(fields[field]?.[0].readBigUint64LE() / 1_000_000n);
  const status = fieldsOf(fields[15]?.[0]);
  return {
    trace: hex(1),
    id: hex(2),
    state: fields[3]?.[0].toString() as string | undefined,
    parent: hex(4),
    name: `${fields[5]?.[0]}`,
    kind: [undefined, "internal", "server", "client"][fields[6]?.[0]],
    start: ms(7),
    end: ms(8),
    attributes: attributesOf(fields[9]),
    links: (fields[13] ?? []).map((link) => hex(1, fieldsOf(link))),
    isError: status[3]?.[0] === 2,
    message: status[2]?.[0].toString() as string | undefined,
    resource,
  };
}

export type Span = ReturnType<typeof spanOf>;

function spansIn(body: Buffer): Span[] {
  return (fieldsOf(body)[1] ?? []).map(fieldsOf).flatMap((ofResource) => {
    const resource = attributesOf(fieldsOf(ofResource[1]?.[0])[1]);
    const spans = (ofResource[2] ?? []).flatMap((ofScope) => fieldsOf(ofScope)[2] ?? []);
    return spans.map((span) => spanOf(fieldsOf(span), resource));
  });
}

export async function startCollector() {
  async function receive(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const body = await buffer(request).catch(() => undefined);
    if (!body || collector.isDeaf) return;
    if (request.url !== "/v1/traces") return void response.writeHead(404).end();
    collector.headers = request.headers;
    collector.spans.push(...spansIn(body));
    response.writeHead(200, { "content-type": "application/x-protobuf" }).end();
  }
  const listening = await onLoopback(createServer((request, response) => void receive(request, response)));
  const of = ({ id }: { id: string }) =>
    collector.spans.filter(({ attributes }) => attributes["gen_ai.conversation.id"] === id);
  const collector = {
    ...listening,
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${listening.port}`, OTEL_BSP_SCHEDULE_DELAY: "20" },
    spans: [] as Span[],
    headers: {} as IncomingHttpHeaders,
    /** It takes requests, and never answers. */
    isDeaf: false,
    of,
    /** A session's spans, once so many turns have ended. */
    async after(session: { id: string }, turns = 1): Promise<Span[]> {
      await until(() => of(session).filter(({ name }) => name.startsWith("invoke_")).length >= turns);
      return of(session);
    },
  };
  return collector;
}

/** The names as an outline, each below its parent and in the order that they began. Scripted models lose their numbers. */
export function outlineOf(spans: Span[], parent?: string): string[] {
  return spans
    .filter((span) => span.parent === parent)
    .sort((a, b) => a.start - b.start)
    .flatMap(({ id, name }) => [name.replace(/ scripted-\d+/, ""), ...outlineOf(spans, id).map((line) => `  ${line}`)]);
}
