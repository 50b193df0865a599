import { notBuiltType } from "./fields.ts";

export const repositoryParams = notBuiltType("github_repository");

/** Its token is in the vault, under its id. */
export interface RepositoryResource {
  type: "github_repository";
  id: string;
  url: string;
  mount_path: string;
  checkout: { type: "branch"; name: string } | { type: "commit"; sha: string } | null;
  /** Patterns of the branches that may be pushed to. Null allows every ref. */
  drover: { branches: string[] | null };
  created_at: string;
  updated_at: string;
}
