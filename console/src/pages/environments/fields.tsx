import {
  Autocomplete,
  Checkbox,
  Fieldset,
  Group,
  NativeSelect,
  Radio,
  SimpleGrid,
  Stack,
  TagsInput,
  Textarea,
  TextInput,
} from "@mantine/core";
import type { Environment } from "drover/client";
import { useGet, useList } from "../../api/queries.ts";
import type { Draft } from "../../parts/editor/draft.ts";
import { choices } from "../../parts/form.tsx";
import { environmentKind } from "./kind.ts";

type Manager = Exclude<keyof Extract<Environment["config"], { type: "cloud" }>["packages"], "type">;

const examples: Readonly<Record<Manager, string>> = {
  pip: "pandas==2.2.3",
  npm: "typescript@5",
  apt: "ffmpeg (needs an image)",
  cargo: "ripgrep",
  gem: "rails",
  go: "golang.org/x/tools/gopls@latest",
};

/** Where its tools run can be chosen only for a new environment. */
export function EnvironmentFields({ draft, isNew }: { draft: Draft; isNew?: boolean }) {
  const isSelfHosted = draft.get("config.type") === "self_hosted";
  return (
    <>
      <SimpleGrid cols={{ base: 1, sm: 2 }}>
        <TextInput label="Name" required {...draft.text("name")} />
        <NativeSelect
          label="Tools run"
          disabled={!isNew}
          data={choices({ cloud: "In Drover's sandboxes", self_hosted: "On your own workers" })}
          value={isSelfHosted ? "self_hosted" : "cloud"}
          onChange={({ target: { value: type } }) =>
            draft.set("config", type === "cloud" ? environmentKind.blank.config : { type })
          }
        />
      </SimpleGrid>
      <Textarea label="Description" autosize maxRows={4} {...draft.text("description")} />
      {!isSelfHosted && (
        <>
          <Network draft={draft} />
          <Fieldset legend="Packages">
            <SimpleGrid cols={{ base: 1, sm: 2 }} verticalSpacing="xs">
              {Object.entries(examples).map(([manager, example]) => (
                // A version range can hold a comma.
                <TagsInput
                  key={manager}
                  label={manager}
                  splitChars={[]}
                  {...draft.list(`config.packages.${manager}`, example)}
                />
              ))}
            </SimpleGrid>
          </Fieldset>
          <Sandbox draft={draft} />
        </>
      )}
    </>
  );
}

function Network({ draft }: { draft: Draft }) {
  const isLimited = draft.get("config.networking.type") === "limited";
  return (
    <Fieldset legend="Network">
      <Stack gap="sm">
        <Radio.Group
          value={isLimited ? "limited" : "unrestricted"}
          onChange={(type) => draft.set("config.networking", { type })}
        >
          <Group>
            <Radio value="limited" label="Limited" />
            <Radio value="unrestricted" label="Unrestricted" />
          </Group>
        </Radio.Group>
        {isLimited && (
          <>
            <TagsInput
              label="Allowed hosts"
              splitChars={[",", " "]}
              {...draft.list("config.networking.allowed_hosts", "api.example.com or *.example.com")}
            />
            <Checkbox label="Allow package registries" {...draft.flag("config.networking.allow_package_managers")} />
            <Checkbox label="Allow the agent's MCP servers" {...draft.flag("config.networking.allow_mcp_servers")} />
          </>
        )}
      </Stack>
    </Fieldset>
  );
}

function Sandbox({ draft }: { draft: Draft }) {
  const drivers = useGet("/drover/v1/hands", {}).data?.data.flatMap((hand) => hand.drivers) ?? [];
  const images = useList("/drover/v1/images", { query: { limit: 100 } }).data ?? [];
  return (
    <Fieldset legend="Sandbox">
      <SimpleGrid cols={{ base: 1, sm: 2 }}>
        <Autocomplete
          label="Driver"
          placeholder="The server's default"
          data={[...new Set(drivers.flatMap(({ name, unavailable }) => (unavailable ? [] : name)))]}
          {...draft.text("drover.driver")}
        />
        <Autocomplete
          label="Image"
          placeholder="The host's system folders"
          data={[...new Set(images.map(({ name }) => name))]}
          {...draft.text("drover.image")}
        />
      </SimpleGrid>
    </Fieldset>
  );
}
