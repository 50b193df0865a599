import { Button } from "@mantine/core";
import { DroverError } from "drover/client";
import { Trash2 } from "lucide-react";
import { Link, useNavigate } from "react-router";
import { useMay, useMayTenantWide } from "../../api/caller.ts";
import { useGet } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions } from "../../parts/actions.tsx";
import { bytes } from "../../parts/format.ts";
import { Page } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Empty } from "../../parts/states.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { Versions } from "./versions.tsx";

export default function MemoryPage() {
  const navigate = useNavigate();
  const params = { store: useParam("store"), memory: useParam("memory") };
  const store = useGet("/v1/memory_stores/:store", { params: { store: params.store } }).data;
  const query = useGet("/v1/memory_stores/:store/memories/:memory", { params });
  const mayWrite = useMay("memory:write") && !store?.archived_at;
  const maySeeVersions = useMayTenantWide("memory:read");
  const parent = { to: `/memory/${params.store}`, label: store?.name ?? "Memory store" };

  if (store && query.error instanceof DroverError && query.error.status === 404)
    return (
      <Page title="Memory" parent={parent}>
        <Empty
          icon={Trash2}
          title="This memory is not in the store"
          about="The versions of a deleted memory stay until they are redacted."
        />
        {maySeeVersions && <Versions {...params} />}
      </Page>
    );

  const remove = (expected_content_sha256: string) => ({
    label: "Delete",
    warning: "Sessions no longer find it. Its versions stay until they are redacted.",
    run: () =>
      drover
        .delete("/v1/memory_stores/:store/memories/:memory", { params, query: { expected_content_sha256 } })
        .then(() => navigate(parent.to)),
  });
  return (
    <Resource query={query} parent={parent} kind="Memory">
      {(memory) => (
        <Page
          title={memory.path}
          parent={parent}
          about={
            <>
              {bytes(memory.content_size_bytes)}, changed <Time at={memory.updated_at} />
            </>
          }
          actions={
            mayWrite && (
              <>
                <Actions on={memory.path} actions={[remove(memory.content_sha256)]} />
                <Button component={Link} to="edit">
                  Edit
                </Button>
              </>
            )
          }
        >
          <Verbatim value={memory.content} maxHeight={520} />
          {maySeeVersions && <Versions {...params} present={memory.memory_version_id} />}
        </Page>
      )}
    </Resource>
  );
}
