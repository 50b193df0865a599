import type { ItemOf } from "drover/client";
import { Wrench } from "lucide-react";
import { useNavigate } from "react-router";
import { useMayTenantWide } from "../../api/caller.ts";
import { useGet, useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Add } from "../../parts/actions.tsx";
import { Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { Page } from "../../parts/page.tsx";
import { Empty } from "../../parts/states.tsx";
import { Time } from "../../parts/time.tsx";
import { Scan } from "./scan.tsx";
import { nameOf } from "./skill-view.ts";
import { openUpload } from "./upload.tsx";

export default function Skills() {
  const navigate = useNavigate();
  const mayUpload = useMayTenantWide("agents:write");
  const upload = () =>
    openUpload({
      title: "Upload a skill",
      send: (body) => drover.post("/v1/skills", { body }),
      onDone: ({ id }) => navigate(id),
    });
  return (
    <Page
      title="Skills"
      about="Instructions and scripts that an agent reads when a task calls for them."
      actions={mayUpload && <Add onClick={upload}>Upload a skill</Add>}
    >
      <Listing
        label="Skills"
        query={useList("/v1/skills", {})}
        keyOf={({ id }) => id}
        empty={
          <Empty
            icon={Wrench}
            title="No skills"
            about="Upload a folder with a SKILL.md, then name it under skills in an agent's YAML."
          />
        }
        columns={[
          { title: "Name", cell: (skill) => <Name skill={skill} /> },
          { title: "Scan", cell: ({ id }) => <LatestScan skill={id} /> },
          { title: "Changed", cell: ({ updated_at }) => <Time at={updated_at} />, from: "sm" },
        ]}
      />
    </Page>
  );
}

function useLatest(skill: string) {
  return useGet("/v1/skills/:skill/versions/:version", { params: { skill, version: "latest" } }).data;
}

function Name({ skill }: { skill: ItemOf<"/v1/skills"> }) {
  return <Named to={skill.id} name={nameOf(skill)} about={useLatest(skill.id)?.description} />;
}

function LatestScan({ skill }: { skill: string }) {
  const latest = useLatest(skill);
  return latest && <Scan version={latest} />;
}
