import { File, PackageOpen } from "lucide-react";
import { useState } from "react";
import { useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { bytes } from "../../parts/format.ts";
import { Empty, Loaded } from "../../parts/states.tsx";
import { Shelf } from "./shelf.tsx";
import { Note, Viewer } from "./viewer.tsx";

export function Outputs({ session }: { session: string }) {
  const files = useList("/v1/files", { query: { scope_id: session, limit: 200 } });
  const [openId, open] = useState<string>();
  return (
    <Loaded query={files}>
      {(all) => {
        // The rest are the session's copies of what was uploaded to it.
        const outputs = all.filter(({ downloadable }) => downloadable);
        const file = outputs.find(({ id }) => id === openId) ?? outputs[0];
        if (outputs.length === 0 && !files.hasNextPage)
          return (
            <Empty
              icon={PackageOpen}
              title="No outputs"
              about="What the agent writes to /mnt/session/outputs shows here."
            />
          );
        const items = outputs.map(({ id, filename, size_bytes }) => ({
          id,
          icon: File,
          name: filename,
          about: bytes(size_bytes),
          onOpen: () => open(id),
        }));
        return (
          <Shelf label="Outputs" items={items} openId={file?.id} pages={files}>
            {file ? (
              <Viewer
                key={file.id}
                name={file.filename}
                size={file.size_bytes}
                version={file}
                read={(bounds) =>
                  drover.fetch("GET", "/v1/files/:file/content", { params: { file: file.id }, ...bounds })
                }
              />
            ) : (
              <Note>There are no outputs among the newest files.</Note>
            )}
          </Shelf>
        );
      }}
    </Loaded>
  );
}
