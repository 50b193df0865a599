import { limits } from "../../protocol/limits.ts";

/** Prometheus's text format. Every server counts, so this must cost next to nothing to load and to update. */

export const expositionType = "text/plain; version=0.0.4; charset=utf-8";

export interface Definition {
  readonly type: "counter" | "gauge" | "histogram";
  readonly help: string;
  readonly labels: readonly string[];
  /** The upper bounds of a histogram's buckets, ascending. */
  readonly buckets?: readonly number[];
}

interface Series {
  readonly labels: readonly string[];
  sum: number;
  /** For each bucket, and last for what is above them all. */
  readonly counts: number[];
}

/** The series of one metric. */
export class Family {
  readonly #name: string;
  readonly #definition: Definition;
  readonly #series = new Map<string, Series>();

  constructor(name: string, definition: Definition) {
    this.#name = name;
    this.#definition = definition;
  }

  /** Adds to a counter or a gauge, or has a histogram observe. */
  add(value: number, values: readonly string[]): void {
    const series = this.#seriesOf(values);
    series.sum += value;
    const { buckets } = this.#definition;
    if (!buckets) return;
    const index = buckets.findLastIndex((bound) => bound < value) + 1;
    series.counts[index] = (series.counts[index] ?? 0) + 1;
  }

  toString(): string {
    const [name, { type, help, buckets }] = [this.#name, this.#definition];
    const lines = [`# HELP ${name} ${help}`, `# TYPE ${name} ${type}`];
    const sample = (suffix: string, labels: readonly string[], value: number) =>
      lines.push(`${name}${suffix}${labels.length > 0 ? `{${labels.join()}}` : ""} ${value}`);
    for (const { labels, sum, counts } of this.#series.values()) {
      let count = 0;
      for (const [index, bound] of (buckets ? [...buckets, "+Inf"] : []).entries()) {
        count += counts[index] ?? 0;
        sample("_bucket", [...labels, `le="${bound}"`], count);
      }
      sample(buckets ? "_sum" : "", labels, sum);
      if (buckets) sample("_count", labels, count);
    }
    return `${lines.join("\n")}\n`;
  }

  /** Once there are too many, new ones share a series whose labels are all `other`. */
  #seriesOf(given: readonly string[]): Series {
    const known = this.#series.get(given.join("\0"));
    if (known) return known;
    const values = this.#series.size < limits.metricSeriesMax ? given : given.map(() => "other");
    const key = values.join("\0");
    const labels = this.#definition.labels.map((name, index) => `${name}="${escaped(values[index] ?? "")}"`);
    const series = this.#series.get(key) ?? { labels, sum: 0, counts: [] };
    this.#series.set(key, series);
    return series;
  }
}

function escaped(value: string): string {
  return value.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n");
}
