import { Anchor, Breadcrumbs, Stack } from "@mantine/core";
import type { WorkspaceEntry } from "drover/client";
import { File, FileQuestion, FileSymlink, Folder } from "lucide-react";
import { useRef, useState } from "react";
import { useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { bytes } from "../../parts/format.ts";
import { Revealed } from "../../parts/revealed.tsx";
import { Loaded } from "../../parts/states.tsx";
import { type Point, readable } from "./point.ts";
import { Shelf } from "./shelf.tsx";
import { type Bounds, Note, Viewer } from "./viewer.tsx";

const icons = { folder: Folder, file: File, link: FileSymlink, pipe: FileQuestion };

const nameOf = (path: string) => readable(path.slice(path.lastIndexOf("/") + 1));

/** The folder and the file stay open as the point moves, so that one file can be watched through time. */
export function Browser({ point }: { point: Point }) {
  const { session, ...at } = point;
  const [{ folder, file }, setPlace] = useState<{ folder: string; file?: string }>({ folder: "" });
  const request = { params: { session }, query: { ...at, path: folder } };
  const listing = useList("/drover/v1/sessions/:session/workspace/folder", request);
  const trail = useRef<HTMLDivElement>(null);
  const names = folder ? folder.split("/") : [];

  function enter(path: string) {
    setPlace({ folder: path });
    // The button that had the focus is about to go.
    trail.current?.focus();
  }

  const itemOf = ({ type, path, size_bytes: size }: WorkspaceEntry) => ({
    id: path,
    icon: icons[type],
    name: nameOf(path),
    about: size === null ? type : bytes(size),
    onOpen: () => (type === "folder" ? enter(path) : setPlace({ folder, file: path })),
  });
  return (
    <Stack gap="xs" miw={0}>
      <Breadcrumbs ref={trail} tabIndex={-1} separatorMargin={6} style={{ flexWrap: "wrap", outline: "none" }}>
        {["workspace", ...names].map((name, depth) => (
          <Anchor
            key={depth}
            component="button"
            size="sm"
            truncate
            maw={240}
            onClick={() => enter(names.slice(0, depth).join("/"))}
          >
            <Revealed>{readable(name)}</Revealed>
          </Anchor>
        ))}
      </Breadcrumbs>
      <Loaded query={listing}>
        {(entries) => {
          if (entries.length === 0) return <Note>This folder is empty.</Note>;
          const entry = entries.find(({ path }) => path === file);
          const missing =
            file && !listing.hasNextPage ? `There is no ${nameOf(file)} at this point.` : "Choose a file to see it.";
          return (
            <Shelf label="Folder" items={entries.map(itemOf)} openId={file} pages={listing}>
              {entry ? <Opened point={point} entry={entry} /> : <Note>{missing}</Note>}
            </Shelf>
          );
        }}
      </Loaded>
    </Stack>
  );
}

function Opened({ point, entry }: { point: Point; entry: WorkspaceEntry }) {
  const { session, ...at } = point;
  const { path, name, size_bytes: size, target } = entry;
  if (size === null)
    return (
      <Note>
        <Revealed>
          {target === null ? "This is a named pipe." : `This is a link to ${target}. Links are not followed.`}
        </Revealed>
      </Note>
    );
  const read = (bounds?: Bounds) =>
    drover.fetch("GET", "/drover/v1/sessions/:session/workspace/file", {
      params: { session },
      query: { ...at, path },
      ...bounds,
    });
  return <Viewer key={path} name={name} size={size} version={[point, entry]} read={read} />;
}
