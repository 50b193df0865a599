import { z } from "zod";
import { innerPath } from "./files.ts";
import { limits } from "./limits.ts";
import { guestPaths } from "./sandbox.ts";
import { token } from "./secret.ts";

/** Narrow, so that git, the proxy and the host cannot read it as different repositories. */
function isPlainUrl(text: string): boolean {
  const path = /^https:\/\/[\w.-]+(?::\d+)?((?:\/[\w.~%+@-]+)+\/?)$/.exec(text)?.[1];
  return path !== undefined && URL.parse(text)?.pathname === path && !/%(?!20)/.test(path);
}

/** Git's rules for the name of a ref, but for `*`. */
const unfitForRef = /[\s\p{Cc}~^:?[\\]|\.\.|@\{|\/[/.]|^[-/.]|[/.]$|\.lock(\/|$)/u;

const branchPattern = z
  .string()
  .min(1)
  .max(255)
  .refine((name) => !unfitForRef.test(name), "must be the name of a branch");

const checkout = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("branch"),
    name: branchPattern.refine((name) => !name.includes("*"), "must be the name of a branch"),
  }),
  z.strictObject({
    type: z.literal("commit"),
    sha: z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/i, "must be a commit's whole hash"),
  }),
]);

const below = `${guestPaths.workspace}/`;

export const mountPath = z
  .string()
  .transform((path) => path.replace(/\/$/, ""))
  .refine(
    (path) => path.startsWith(below) && innerPath.safeParse(path.slice(below.length)).success,
    `must be a folder below ${guestPaths.workspace}, with no part that is empty, "." or ".."`,
  );

export const repositoryParams = z.strictObject({
  type: z.literal("github_repository"),
  url: z
    .string()
    .max(1024)
    .refine(isPlainUrl, "must be like https://host/owner/name, with no user, password, query or fragment"),
  authorization_token: token.nullish(),
  checkout: checkout.nullish(),
  mount_path: mountPath.nullish(),
  drover: z.strictObject({ branches: z.array(branchPattern).max(limits.branchPatternsMax).nullish() }).optional(),
});

export const repositoryUpdate = z.strictObject({ authorization_token: token });

export type RepositoryParams = z.infer<typeof repositoryParams>;

/** Its token is in the vault, under its id. */
export interface RepositoryResource {
  type: "github_repository";
  id: string;
  url: string;
  mount_path: string;
  checkout: z.infer<typeof checkout> | null;
  /** Patterns of the branches that may be pushed to. Null allows every ref. */
  drover: { branches: string[] | null };
  created_at: string;
  updated_at: string;
}

/** `HOST/PATH`, which is the same for every spelling of one repository's URL. */
export function repositoryName(url: string): string {
  const { host, pathname } = new URL(url);
  return host + pathname.replace(/(\.git)?\/?$/, "");
}
