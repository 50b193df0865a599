import { Textarea, TextInput } from "@mantine/core";
import type { ItemOf } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import { openForm } from "../../parts/form.tsx";

export type Store = ItemOf<"/v1/memory_stores">;

export const storesPage = { to: "/memory", label: "Memory" };

/** Without a store, it makes one. */
export function openStoreForm(store: Store | undefined, onDone?: (saved: Store) => unknown): void {
  openForm({
    title: store ? `Edit ${store.name}` : "New memory store",
    verb: store ? "Save" : "Create",
    initial: { name: store?.name ?? "", description: store?.description ?? "", endUser: "" },
    fields: (form) => (
      <>
        <TextInput label="Name" required data-autofocus {...form.getInputProps("name")} />
        <Textarea
          label="Description"
          description="It tells the agent what belongs here."
          autosize
          minRows={2}
          {...form.getInputProps("description")}
        />
        {!store && (
          <TextInput
            label="End user"
            description="With one, only that user's sessions can use it. This cannot change later."
            {...form.getInputProps("endUser")}
          />
        )}
      </>
    ),
    send: ({ endUser, ...body }) =>
      store
        ? drover.post("/v1/memory_stores/:store", { params: { store: store.id }, body })
        : drover.post("/v1/memory_stores", { body: { ...body, drover: { end_user: endUser || undefined } } }),
    onDone,
  });
}
