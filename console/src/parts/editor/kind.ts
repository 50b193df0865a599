import { DroverError } from "drover/client";
import { type Definition, isSame } from "./definition.ts";

/** How one kind of resource is written. */
export interface Kind<Resource extends { id: string }> {
  /** The path of the list. A resource's own page is below it, by id. */
  readonly home: string;
  readonly blank: Definition;
  /** For a kind whose form has all of its fields. */
  readonly withoutYaml?: boolean;
  definitionOf(resource: Resource): Definition;
  read(id: string): Promise<Resource>;
  create(definition: Definition): Promise<Resource>;
  /** Makes the resource what the definition says, with the precondition that its route has. */
  replace(base: Resource, definition: Definition): Promise<Resource>;
}

/** Saves an edit of `base`, unless someone else has changed it since. Either way it gives what is stored now. */
export async function store<Resource extends { id: string }>(
  kind: Kind<Resource>,
  base: Resource | undefined,
  definition: Definition,
): Promise<{ resource: Resource; isConflict: boolean }> {
  if (!base) return { resource: await kind.create(definition), isConflict: false };
  const look = async () => {
    const resource = await kind.read(base.id);
    return { resource, isConflict: !isSame(kind.definitionOf(resource), kind.definitionOf(base)) };
  };
  // Not every route has a precondition, or one that covers every field.
  const before = await look();
  if (before.isConflict) return before;
  try {
    return { resource: await kind.replace(before.resource, definition), isConflict: false };
  } catch (error) {
    const since = error instanceof DroverError && error.status === 409 ? await look() : undefined;
    if (since?.isConflict) return since;
    throw error;
  }
}
