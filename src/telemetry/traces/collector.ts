import { ExportResultCode, parseKeyPairsIntoRecord } from "@opentelemetry/core";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { BatchSpanProcessor, type ReadableSpan, type SpanExporter } from "@opentelemetry/sdk-trace";
import { causeOf, OperatorError } from "../../protocol/errors.ts";
import type { Report } from "../../protocol/output.ts";
import type { TraceSettings } from "./settings.ts";

/** The way to the collector. Nothing waits for it: what it cannot take is lost, and the operator is told. */
export class Collector {
  readonly #batches: BatchSpanProcessor;
  readonly #queueMax: number;
  readonly #report: Report;
  #queued = 0;
  #isFull = false;

  constructor({ url, headers, queueMax, batchMax, delayMs }: TraceSettings, report: Report) {
    // The queue bounds this. A stop sends all of it side by side, and the exporter would drop all batches but thirty.
    const otlp = new OTLPTraceExporter({ url, headers: parseKeyPairsIntoRecord(headers), concurrencyLimit: Infinity });
    // The library tells of losses only through handlers that are global, and so not ours to set in another's program.
    const exporter: SpanExporter = {
      export: (spans, done) => {
        this.#queued -= spans.length;
        otlp.export(spans, ({ code, error }) => {
          if (code === ExportResultCode.FAILED)
            this.#lose(`${new URL(url).host} did not take them (${causeOf(error)})`);
          done({ code: ExportResultCode.SUCCESS });
        });
      },
      shutdown: () => otlp.shutdown(),
    };
    const bounds = { maxQueueSize: queueMax, maxExportBatchSize: batchMax, scheduledDelayMillis: delayMs };
    this.#batches = new BatchSpanProcessor({ exporter, ...bounds });
    this.#queueMax = queueMax;
    this.#report = report;
  }

  /** `make` is called only if there is room. */
  send(make: () => ReadableSpan): void {
    const wasFull = this.#isFull;
    this.#isFull = this.#queued >= this.#queueMax;
    if (this.#isFull) return wasFull ? undefined : this.#lose(`${this.#queueMax} are waiting for the collector`);
    const span = make();
    this.#queued++;
    this.#batches.onEnd(span);
  }

  /** Sends what is waiting. */
  close(): Promise<void> {
    return this.#batches.shutdown().catch((error: unknown) => this.#lose(causeOf(error)));
  }

  #lose(reason: string): void {
    this.#report(new OperatorError(`Spans were lost: ${reason}.`), { level: "warn" });
  }
}
