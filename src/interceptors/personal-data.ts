import type { Masker } from "../policy/masking.ts";
import { editReply } from "../policy/texts.ts";
import type { PersonalKind } from "../protocol/interception.ts";
import { type Interceptor, rewriting, type Scene } from "./interceptors.ts";

/** It is there from the first request, so that the first masked value does not change the prompt's prefix. */
const note =
  "Words that begin with EMAIL_, PHONE_, CARD_ or IDNO_ stand for personal data. Use each exactly as it is written, in replies and in tool calls: the real value is put in its place.";

export type Maskers = (scene: Scene) => Promise<Masker>;

/**
 * One for each session that is awake, which goes when its state does. The key is the tenant's, so a fork shares its
 * parent's prefix, and one tenant cannot learn another's placeholders by trying values.
 */
export function maskers(kinds: readonly PersonalKind[], deriveKey: (use: string) => Buffer): Maskers {
  const known = new WeakMap<Scene["settings"], Masker>();
  return async ({ session, settings }) => {
    const masker =
      known.get(settings) ??
      new (await import("../policy/masking.ts")).Masker(deriveKey(`personal data of ${session.tenant}`), kinds);
    known.set(settings, masker);
    return masker;
  };
}

export function personalData(maskerOf: Maskers): Interceptor {
  return {
    async before_model(prompt, scene) {
      const masked = (await maskerOf(scene)).maskPrompt(prompt);
      return { action: "rewrite", subject: { ...masked, system: [masked.system, note].filter(Boolean).join("\n\n") } };
    },

    async after_model(reply, scene) {
      const { maskPrompt, restore } = await maskerOf(scene);
      // This costs nothing if it has just masked this prompt, and makes restoring depend on nothing else.
      if (scene.prompt) maskPrompt(scene.prompt);
      return rewriting(reply, editReply(reply, restore, restore));
    },
  };
}
