import { z } from "zod";

export const telemetryKeys = {
  /** Prints a line for each request that has been answered. */
  log_requests: z.boolean().default(false),
};

/** What a scraper sends as a bearer token. It opens `/metrics` and nothing else. */
export function metricsTokenOf(env: NodeJS.ProcessEnv): string | undefined {
  return env.DROVER_METRICS_TOKEN?.trim() || undefined;
}

/** That token, and whatever a collector is sent to let us in. */
export function telemetrySecrets(env: NodeJS.ProcessEnv): string[] {
  const pairs = `${env.OTEL_EXPORTER_OTLP_HEADERS ?? ""},${env.OTEL_EXPORTER_OTLP_TRACES_HEADERS ?? ""}`;
  const credentials = pairs.split(",").flatMap((pair) => {
    const [, name = "", value = ""] = /^([^=]*)=(.*)$/.exec(pair) ?? [];
    const decoded = new URLSearchParams(`_=${value.replace(/[+&]/g, encodeURIComponent)}`).get("_") ?? "";
    return /auth|key|token|secret|team/i.test(name) ? (decoded.trim().split(" ").at(-1) ?? []) : [];
  });
  return [metricsTokenOf(env) ?? "", ...credentials];
}
