import { OperatorError } from "../../protocol/errors.ts";
import { limits } from "../../protocol/limits.ts";

/** What the standard `OTEL_*` variables ask for. The exporter reads those for TLS, compression and its time-out itself. */
export interface TraceSettings {
  readonly url: string;
  /** These two are lists of `name=value`, as the variables have them. */
  readonly headers: string;
  readonly resource: string;
  readonly serviceName: string | undefined;
  /** The share of traces that are kept, unless a caller has decided and is heeded. */
  readonly ratio: number;
  readonly heedsCaller: boolean;
  readonly withContent: boolean;
  readonly queueMax: number;
  readonly batchMax: number;
  readonly delayMs: number;
}

/** Nothing unless traces are asked for. It throws for what cannot be done. */
export function traceSettingsOf(env: NodeJS.ProcessEnv): TraceSettings | undefined {
  const read = (name: string) => env[`OTEL_${name}`]?.trim() || undefined;
  const isTrue = (name: string) => read(name)?.toLowerCase() === "true";
  const refuse = (name: string, wanted: string) => new OperatorError(`OTEL_${name} must be ${wanted}.`);
  const ofTraces = (name: string) => `EXPORTER_OTLP_${read(`EXPORTER_OTLP_TRACES_${name}`) ? "TRACES_" : ""}${name}`;
  function number(name: string, usual: number, wanted: string, fits: (value: number) => boolean): number {
    const value = Number(read(name) ?? usual);
    if (!fits(value)) throw refuse(name, wanted);
    return value;
  }
  const count = (name: string, usual: number) =>
    number(name, usual, "a whole number above 0", (value) => Number.isInteger(value) && value > 0 && value < 2 ** 31);

  const [exporter, endpoint] = [read("TRACES_EXPORTER"), read(ofTraces("ENDPOINT"))];
  if (isTrue("SDK_DISABLED") || exporter === "none" || !(exporter ?? endpoint)) return undefined;
  if (exporter && exporter !== "otlp") throw refuse("TRACES_EXPORTER", "otlp or none");
  if ((read(ofTraces("PROTOCOL")) ?? "http/protobuf") !== "http/protobuf")
    throw refuse(ofTraces("PROTOCOL"), "http/protobuf");
  const url =
    read("EXPORTER_OTLP_TRACES_ENDPOINT") ?? (endpoint ?? "http://localhost:4318").replace(/\/*$/, "/v1/traces");
  if (!/^https?:$/.test(URL.parse(url)?.protocol ?? "")) throw refuse(ofTraces("ENDPOINT"), "an http or https address");

  const [, parentBased, sampler] =
    /^(parentbased_)?(always_on|always_off|traceidratio)$/.exec(read("TRACES_SAMPLER") ?? "parentbased_always_on") ??
    [];
  if (!sampler)
    throw refuse("TRACES_SAMPLER", "always_on, always_off or traceidratio, or parentbased_ and one of them");
  return {
    url,
    headers: [read("EXPORTER_OTLP_HEADERS"), read("EXPORTER_OTLP_TRACES_HEADERS")].join(),
    resource: read("RESOURCE_ATTRIBUTES") ?? "",
    serviceName: read("SERVICE_NAME"),
    ratio:
      sampler === "traceidratio"
        ? number("TRACES_SAMPLER_ARG", 1, "a number from 0 to 1", (value) => value >= 0 && value <= 1)
        : Number(sampler === "always_on"),
    heedsCaller: !!parentBased,
    withContent: isTrue("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"),
    queueMax: count("BSP_MAX_QUEUE_SIZE", limits.spanQueueMax),
    batchMax: count("BSP_MAX_EXPORT_BATCH_SIZE", 512),
    delayMs: count("BSP_SCHEDULE_DELAY", 5000),
  };
}
