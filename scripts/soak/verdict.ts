/**
 * How far each gauge may rise, in MB or as a count. A kill gives a process's own back, so those are judged over the
 * stretch without kills. The others are judged over the whole run, in which what each kill leaves behind would add up.
 */
const gauges = {
  "server heap": { over: "calm", slack: 1.5 },
  "server rss": { over: "calm", slack: 40 },
  "server fds": { over: "calm", slack: 6 },
  "hand heap": { over: "calm", slack: 1 },
  "hand rss": { over: "calm", slack: 15 },
  "hand fds": { over: "calm", slack: 6 },
  processes: { over: "all", slack: 3 },
  cgroups: { over: "all", slack: 6 },
  mounts: { over: "all", slack: 1 },
  // The hand makes named pipes 128 at a time.
  files: { over: "all", slack: 150 },
  disk: { over: "all", slack: 1 },
  rows: { over: "all", slack: 10 },
} as const;

export type Gauge = keyof typeof gauges;
export type Sample = Record<Gauge, number>;
export const gaugeNames = Object.keys(gauges) as Gauge[];

const median = (values: number[]) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;

/** Compares the median of a stretch's first three samples with that of its last three. Samples are a round apart. */
export function judge(samples: readonly Sample[], firstCalm: number) {
  // A new process first loads modules, compiles code and fills its caches.
  const stretches = { all: samples, calm: samples.slice(firstCalm + Math.floor((samples.length - firstCalm) / 4)) };
  return gaugeNames.map((name) => {
    const { over, slack } = gauges[name];
    const values = stretches[over].map((sample) => sample[name]);
    const [from, to] = [median(values.slice(0, 3)), median(values.slice(-3))];
    return { name, from, to, slack, isFlat: values.length >= 6 && to - from <= slack };
  });
}
