import type { z } from "zod";

const errorTypes = {
  400: "invalid_request_error",
  401: "authentication_error",
  403: "permission_error",
  404: "not_found_error",
  409: "conflict_error",
  412: "invalid_request_error",
  413: "invalid_request_error",
  415: "invalid_request_error",
  421: "invalid_request_error",
  429: "rate_limit_error",
  500: "api_error",
  501: "api_error",
  503: "api_error",
  507: "api_error",
} as const;

export type ErrorStatus = keyof typeof errorTypes;

interface Particulars {
  readonly code?: string;
  readonly type?: string;
  readonly fields?: Record<string, string>;
  readonly details?: object;
  readonly reason?: string;
  readonly retryAfterMs?: number;
}

/** A refusal that the caller should read. It becomes HTTP once, at the edge. */
export class ApiError extends Error {
  readonly status: ErrorStatus;
  readonly type: string;
  /** Picks an exception subclass in the official SDKs, or says which limit was met. */
  readonly code: string | undefined;
  /** What this type of error carries beside its message. */
  readonly fields: Readonly<Record<string, string>> | undefined;
  /** What goes with `code`. */
  readonly details: object | undefined;
  /** What is wrong, such as `vault_archived`, for code in the server that acts on it. It is never sent. */
  readonly reason: string | undefined;
  /** Sent as `Retry-After`. A 429 always has it. */
  readonly retryAfterSeconds: number | undefined;

  constructor(status: ErrorStatus, message: string, options: Particulars = {}) {
    super(message);
    this.status = status;
    this.type = options.type ?? errorTypes[status];
    this.code = options.code;
    this.fields = options.fields;
    this.details = options.details;
    this.reason = options.reason;
    const { retryAfterMs = status === 429 ? 0 : undefined } = options;
    this.retryAfterSeconds = retryAfterMs === undefined ? undefined : Math.max(1, Math.ceil(retryAfterMs / 1000));
  }
}

/** Too much is asked for now. `code` says of which limit, and docs/admission.md lists them. */
export function overLimit(code: string, message: string, retryAfterMs: number, details?: object): ApiError {
  return new ApiError(429, message, { code, retryAfterMs, details });
}

export function invalid(message: string, reason?: string): ApiError {
  return new ApiError(400, message, { reason });
}

export function notFound(kind: string, id: string, code?: string): ApiError {
  const reason = `${kind.replaceAll(" ", "_")}_not_found`;
  return new ApiError(404, `No ${kind} has the id ${JSON.stringify(id.slice(0, 128))}.`, { code, reason });
}

/** A problem that the operator can mend. Its message is the whole story, so it is printed without a stack. */
export class OperatorError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** What went wrong at bottom. `fetch` itself says only that it failed. */
export function causeOf(error: unknown): string {
  return error instanceof Error && error.cause instanceof Error
    ? causeOf(error.cause)
    : messageOf(error) || String(codeOf(error));
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): unknown {
  return error instanceof Error && "code" in error ? error.code : undefined;
}

/** For `catch`: system errors with these codes become undefined. */
export function unless(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!codes.some((code) => code === codeOf(error))) throw error;
  };
}

export function isDiskFull(error: unknown): boolean {
  const code = codeOf(error);
  return (
    code === "ENOSPC" || code === "EDQUOT" || code === "53100" || /database or disk is full/.test(messageOf(error))
  );
}

export const diskFullMessage =
  "The disk that holds Drover's data is full: free some space, and work goes on by itself.";

export interface Problem {
  readonly path: readonly PropertyKey[];
  readonly message: string;
}

/** The first thing wrong with a value. Inside a union, that is what the branch which fits best complains of. */
export function firstProblem(issues: readonly z.core.$ZodIssue[]): Problem {
  const [issue] = issues;
  if (!issue) return { path: [], message: "is not valid" };
  if (issue.code === "unrecognized_keys") {
    return { path: [...issue.path, ...issue.keys.slice(0, 1)], message: "is not a known field" };
  }
  const inner = issue.code === "invalid_key" ? [issue.issues] : issue.code === "invalid_union" ? issue.errors : [];
  const fits = inner.find(([first]) => first && (first.code !== "invalid_type" || first.path.length > 0)) ?? inner[0];
  if (fits) {
    const problem = firstProblem(fits);
    return { path: [...issue.path, ...problem.path], message: problem.message };
  }
  const missing = issue.code === "invalid_type" && issue.message.endsWith("received undefined");
  return { path: issue.path, message: missing ? "is required" : issue.message.replace(/^Invalid input: /, "") };
}

export function describeProblem(error: z.ZodError, whole: string): string {
  const { path, message } = firstProblem(error.issues);
  const field = path.map((key) => (typeof key === "number" ? `[${key}]` : `.${String(key).slice(0, 80)}`)).join("");
  return `${field.replace(/^\./, "") || whole}: ${message}`;
}
