import { Alert, Code, List, Stack } from "@mantine/core";
import { ShieldAlert } from "lucide-react";
import { useNavigate } from "react-router";
import { useMayTenantWide } from "../../api/caller.ts";
import { download } from "../../api/download.ts";
import { useGet, useList } from "../../api/queries.ts";
import { drover } from "../../api/sign-in.ts";
import { Actions, Add } from "../../parts/actions.tsx";
import { toYaml } from "../../parts/editor/yaml.ts";
import { Named } from "../../parts/facts.tsx";
import { Listing } from "../../parts/listing.tsx";
import { CopiedId } from "../../parts/names.tsx";
import { Page, Section } from "../../parts/page.tsx";
import { Resource, useParam } from "../../parts/resource.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { Time } from "../../parts/time.tsx";
import { Scan, type Version } from "./scan.tsx";
import { nameOf, skillsPage } from "./skill-view.ts";
import { openUpload } from "./upload.tsx";

export default function SkillPage() {
  const navigate = useNavigate();
  const mayWrite = useMayTenantWide("agents:write");
  const params = { skill: useParam("id") };
  const query = useGet("/v1/skills/:skill", { params });
  const versions = useList("/v1/skills/:skill/versions", { params });
  const [latest, earlier] = versions.data ?? [];
  const upload = () =>
    openUpload({
      title: "Upload a new version",
      send: (body) => drover.post("/v1/skills/:skill/versions", { params, body }),
    });
  const remove = {
    label: "Delete",
    warning: "All its versions are erased. An agent that names it cannot start sessions until it is changed.",
    run: () => drover.delete("/v1/skills/:skill", { params }).then(() => navigate(skillsPage.to)),
  };
  return (
    <Resource query={query} parent={skillsPage} kind="Skill">
      {(skill) => (
        <Page
          title={nameOf(skill)}
          parent={skillsPage}
          about={latest?.description}
          actions={
            mayWrite && (
              <>
                <Actions on={nameOf(skill)} actions={[remove]} />
                <Add onClick={upload}>New version</Add>
              </>
            )
          }
        >
          {latest && Boolean(latest.drover.findings?.length) && (
            <Alert color="orange" icon={<ShieldAlert size={18} />} title="The latest version needs a look">
              <Findings version={latest} />
            </Alert>
          )}
          <Section title="Versions">
            <Listing
              label="Versions"
              query={versions}
              keyOf={({ id }) => id}
              empty={null}
              columns={[
                {
                  title: "Uploaded",
                  cell: ({ id, created_at }) => <Named name={<Time at={created_at} />} about={<CopiedId id={id} />} />,
                },
                {
                  title: "Scan",
                  cell: (version) => (
                    <Stack gap={4} align="flex-start" fz="xs">
                      <Scan version={version} />
                      {version !== latest && <Findings version={version} />}
                    </Stack>
                  ),
                },
                {
                  cell: (version) => <VersionActions version={version} mayDelete={mayWrite && earlier !== undefined} />,
                },
              ]}
            />
          </Section>
          <Section title="In an agent's YAML">
            <Verbatim value={toYaml({ skills: [{ type: "custom", skill_id: skill.id, version: "latest" }] })} />
          </Section>
        </Page>
      )}
    </Resource>
  );
}

function Findings({ version }: { version: Version }) {
  return (
    <List fz="inherit" listStyleType="none" p={0} spacing={4} style={{ overflowWrap: "anywhere" }}>
      {version.drover.findings?.map(({ file, line, message }, index) => (
        <List.Item key={index}>
          <Code>{`${file}:${line}`}</Code> {message}
        </List.Item>
      ))}
    </List>
  );
}

function VersionActions({ version: { id, skill_id, name }, mayDelete }: { version: Version; mayDelete: boolean }) {
  const params = { skill: skill_id, version: id };
  return (
    <Actions
      inRow
      on="this version"
      actions={[
        {
          label: "Download",
          run: () =>
            download(drover.fetch("GET", "/v1/skills/:skill/versions/:version/content", { params }), `${name}.zip`),
        },
        mayDelete && {
          label: "Delete",
          warning: "An agent that names this very version cannot start sessions until it is changed.",
          run: () => drover.delete("/v1/skills/:skill/versions/:version", { params }),
        },
      ]}
    />
  );
}
