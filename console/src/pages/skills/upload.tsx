import { FileInput, type FileInputProps, SegmentedControl, Text } from "@mantine/core";
import { choices, openForm } from "../../parts/form.tsx";

interface Upload<Reply> {
  readonly title: string;
  readonly send: (body: FormData) => Promise<Reply>;
  readonly onDone?: (reply: Reply) => unknown;
}

/** React's types lack the attribute. */
const wholeFolder = { webkitdirectory: "" } as FileInputProps["fileInputProps"];

/** Asks for a skill's files, as a folder or an archive. */
export function openUpload<Reply>({ title, send, onDone }: Upload<Reply>): void {
  openForm({
    title,
    verb: "Upload",
    initial: { source: "folder", folder: [] as File[], archive: null as File | null },
    fields: (form) => (
      <>
        <Text size="sm">A skill is a folder with a SKILL.md at its top. It is scanned when it arrives.</Text>
        <SegmentedControl
          aria-label="Upload from"
          data={choices({ folder: "A folder", archive: "A zip file" })}
          {...form.getInputProps("source")}
        />
        {form.values.source === "folder" ? (
          <FileInput
            key="folder"
            label="Folder"
            placeholder="Choose a folder"
            multiple
            fileInputProps={wholeFolder}
            valueComponent={() => summaryOf(form.values.folder)}
            {...form.getInputProps("folder")}
          />
        ) : (
          <FileInput key="archive" label="Zip file" placeholder="Choose a file" {...form.getInputProps("archive")} />
        )}
      </>
    ),
    send: async ({ source, folder, archive }) => {
      const files = source === "folder" ? folder : archive ? [archive] : [];
      if (files.length === 0) throw new Error("Choose what to upload first.");
      const body = new FormData();
      for (const file of files) body.append("files[]", file, file.webkitRelativePath || file.name);
      return send(body);
    },
    onDone,
  });
}

function summaryOf(files: readonly File[]): string {
  return `${files[0]?.webkitRelativePath.split("/")[0]}, with ${files.length} ${files.length === 1 ? "file" : "files"}`;
}
