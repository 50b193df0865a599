/** All that a run leaves for the checker. It is plain data, and none of its types are Drover's own. */
export interface Evidence {
  readonly sessions: readonly SessionEvidence[];
  /** Each token that a command has shown to the outside. */
  readonly witnessed: readonly string[];
  /** What was still there, in words, when every session had been deleted and the cluster given time. */
  readonly leftovers: readonly string[];
  /** Everything that the nodes printed. */
  readonly printed: string;
  /** Keys and tokens that only the nodes may know. */
  readonly secrets: readonly string[];
}

export interface SessionEvidence {
  readonly id: string;
  readonly trouble?: string;
  /** The messages that a server answered with 200. */
  readonly acknowledged: readonly { id: string; text: string }[];
  /** As it came over however many connections. */
  readonly streamed: readonly SessionEvent[];
  /** As the API listed it afterwards. */
  readonly history: readonly SessionEvent[];
  /** As PostgreSQL and S3 hold it, read past Drover. */
  readonly log: readonly Row[];
}

export interface SessionEvent {
  readonly id: string;
  readonly type: string;
  readonly stop_reason?: { readonly type: string } | null;
}

export interface Row {
  readonly tenant: string;
  readonly seq: number;
  readonly id: string;
  readonly format: number;
  readonly at: number;
  readonly thread: string;
  readonly actor: string;
  readonly source: string;
  readonly type: string;
  readonly salt: string;
  readonly digest: string;
  readonly hash: string;
  readonly payload: string;
}
