interface SearchQuery {
  readonly tenant: string;
  readonly storeIds: readonly string[];
  readonly query: string;
  readonly limit: number;
  readonly signal?: AbortSignal;
}

export interface SearchHit {
  readonly memory_store_id: string;
  readonly memory_id: string;
  readonly path: string;
  /** The part of the memory that matched best. */
  readonly excerpt: string;
  readonly score: number;
}

export interface MemorySearch extends AsyncDisposable {
  search(query: SearchQuery): Promise<{ by: "text" | "text_and_vectors"; hits: SearchHit[] }>;
}
