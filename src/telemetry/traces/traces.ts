import { setTimeout } from "node:timers/promises";
import { ROOT_CONTEXT, type SpanContext, SpanKind, SpanStatusCode, TraceFlags } from "@opentelemetry/api";
import { millisToHrTime, parseKeyPairsIntoRecord, TraceState } from "@opentelemetry/core";
import { defaultResource, type Resource, resourceFromAttributes } from "@opentelemetry/resources";
import { type ReadableSpan, SamplingDecision, TraceIdRatioBasedSampler } from "@opentelemetry/sdk-trace";
import type { SessionRef } from "../../protocol/ids.ts";
import { limits } from "../../protocol/limits.ts";
import type { Report } from "../../protocol/output.ts";
import { clip, type TextGate } from "../../protocol/text.ts";
import { type SpanRef, spanRefOf, type TraceContext, traceContextOf } from "../../protocol/trace-context.ts";
import { attemptsAt } from "../../session/state.ts";
import type { Lineage } from "../../session/trace/lineage.ts";
import { attemptId } from "../../session/trace/spans.ts";
import type { Store } from "../../store/store.ts";
import type { Situated } from "../../tools/parts.ts";
import { Collector } from "./collector.ts";
import { type Attributes, type Description, errorTypeAttribute, ofEverySpan, ofResource } from "./conventions.ts";
import { Following } from "./following.ts";
import { callerOf, spanIdOf, traceIdOf } from "./ids.ts";
import type { EndedSpan } from "./reader.ts";
import type { TraceSettings } from "./settings.ts";

interface Parts {
  readonly settings: TraceSettings;
  readonly store: Store;
  readonly gate: TextGate;
  readonly node: string;
  readonly version: string;
  readonly report: Report;
}

/** Exports the spans of what this process's brains commit. Its libraries are large, so import it only when it is needed. */
export class Traces implements AsyncDisposable {
  readonly #parts: Parts;
  readonly #collector: Collector;
  readonly #following: Following;
  readonly #sampler: TraceIdRatioBasedSampler;
  readonly #origin: { resource: Resource; instrumentationScope: { name: string; version: string } };

  constructor(parts: Parts) {
    const { settings, store, report, version } = parts;
    this.#parts = parts;
    this.#collector = new Collector(settings, report);
    this.#sampler = new TraceIdRatioBasedSampler(settings.ratio);
    const named = settings.serviceName && { "service.name": settings.serviceName };
    const attributes = { ...ofResource(parts), ...parseKeyPairsIntoRecord(settings.resource), ...named };
    const resource = defaultResource().merge(resourceFromAttributes(attributes));
    this.#origin = { resource, instrumentationScope: { name: "drover", version } };
    this.#following = new Following({ store, report, emit: (session, span) => this.#emit(session, span) });
    store.signals.on("logged", (entries, by) => by && this.#following.take(by.session, by.before, entries));
  }

  /** Names the span of a call that is running, which is exported when it ends. */
  readonly traceOf = ({ session, state }: Situated, callId: string): TraceContext | undefined => {
    const turn = state.tree.turns[state.thread]?.turn;
    const id = attemptId(callId, attemptsAt(state, callId));
    return turn && traceContextOf(this.#refOf(session, turn, id), turn.caller?.tracestate);
  };

  async [Symbol.asyncDispose](): Promise<void> {
    const flushed = this.#following.finish().then(() => this.#collector.close());
    await Promise.race([flushed, setTimeout(limits.spanFlushMs, undefined, { ref: false })]);
  }

  /** Whether it is sampled follows from the log and the settings alone, so all nodes agree. */
  #refOf(session: SessionRef, lineage: Lineage, id: string): SpanRef {
    const traceId = traceIdOf(session, lineage);
    const decided = this.#parts.settings.heedsCaller ? callerOf(lineage)?.isSampled : undefined;
    const isSampled =
      decided ?? this.#sampler.shouldSample(ROOT_CONTEXT, traceId).decision === SamplingDecision.RECORD_AND_SAMPLED;
    return { traceId, spanId: spanIdOf(session, id), isSampled };
  }

  #emit(session: SessionRef, span: EndedSpan): void {
    const ref = this.#refOf(session, span.turn, span.id);
    if (ref.isSampled) this.#collector.send(() => this.#readable(session, span, ref));
  }

  #readable(session: SessionRef, span: EndedSpan, ref: SpanRef): ReadableSpan {
    const { turn, description, startedAt, endedAt } = span;
    const { gate, settings } = this.#parts;
    const isTurn = span.id === turn.id;
    const [parent, caller] = [isTurn ? turn.parent : turn.id, callerOf(turn)];
    const context = contextOf(ref, false, turn.caller?.tracestate);
    const { error } = description;
    const message = settings.withContent && error?.message ? gate.clean(error.message) : undefined;
    return {
      ...this.#origin,
      name: gate.clean(description.name),
      kind: description.kind === "client" ? SpanKind.CLIENT : SpanKind.INTERNAL,
      spanContext: () => context,
      parentSpanContext: parent
        ? contextOf({ ...ref, spanId: spanIdOf(session, parent) }, false)
        : caller && contextOf(caller, true),
      startTime: millisToHrTime(startedAt),
      endTime: millisToHrTime(endedAt),
      duration: millisToHrTime(endedAt - startedAt),
      status: error ? { code: SpanStatusCode.ERROR, message } : { code: SpanStatusCode.UNSET },
      attributes: this.#attributes(description, ofEverySpan(session, span.thread, span.eventId)),
      links: (isTurn ? turn.joined : [])
        .flatMap(({ traceparent }) => spanRefOf(traceparent) ?? [])
        .map((linked) => ({ context: contextOf(linked, true) })),
      events: [],
      ended: true,
      droppedAttributesCount: 0,
      droppedEventsCount: 0,
      droppedLinksCount: 0,
    };
  }

  #attributes({ attributes, error, content }: Description, common: Attributes): Attributes {
    const { gate, settings } = this.#parts;
    const all = { ...common };
    for (const [name, value] of Object.entries(attributes)) if (value !== undefined) all[name] = gate.clean(value);
    if (error) all[errorTypeAttribute] = error.type;
    for (const [name, value] of Object.entries((settings.withContent && content?.()) || {})) {
      if (value === undefined) continue;
      // Scrubbed first, as half a secret would not be recognised.
      const clean = gate.clean(value);
      all[name] = clip(typeof clean === "string" ? clean : JSON.stringify(clean), limits.spanContentCharsMax);
    }
    return all;
  }
}

function contextOf({ traceId, spanId, isSampled }: SpanRef, isRemote: boolean, tracestate?: string): SpanContext {
  const traceFlags = isSampled ? TraceFlags.SAMPLED : TraceFlags.NONE;
  return { traceId, spanId, traceFlags, isRemote, traceState: tracestate ? new TraceState(tracestate) : undefined };
}
