import { digestOf } from "../blobs/blobs.ts";
import type { Prompt } from "../protocol/prompt.ts";
import { memoised } from "../session/context/size.ts";

const digestOfPart = memoised((part: object) => digestOf(JSON.stringify(part)).slice(0, 16));

/** Tells whether two prompts are the same. A message is hashed once, however many prompts hold it. */
export function promptDigest({ system, tools, messages }: Prompt): string {
  return digestOf([system, ...tools.map(digestOfPart), ...messages.map(digestOfPart)].join()).slice(0, 32);
}
