import { Alert } from "@mantine/core";
import type { ReplyOf } from "drover/client";
import { drover } from "../../api/sign-in.ts";
import { openForm } from "../../parts/form.tsx";
import { Verbatim } from "../../parts/text.tsx";
import { type Credential, nameOf, paramsOf } from "./credential.ts";

const path = "/v1/vaults/:vault/credentials/:credential/mcp_oauth_validate";

const verdicts = {
  valid: { color: "green", title: "The server accepts it" },
  invalid: { color: "red", title: "The server refuses it" },
  unknown: { color: "yellow", title: "The server gave no clear answer" },
};

export function validateCredential(credential: Credential): void {
  openForm({
    title: `Validate ${nameOf(credential)}`,
    verb: "Validate",
    initial: {},
    fields: () => "Drover connects to the MCP server with this token. If that is refused, it tries to renew the token.",
    send: () => drover.post(path, { params: paramsOf(credential) }),
    result: (validation) => <Verdict {...validation} />,
  });
}

function Verdict({ status, mcp_probe, refresh }: ReplyOf<"POST", typeof path>) {
  return (
    <>
      <Alert {...verdicts[status]} />
      {(mcp_probe ?? refresh) && <Verbatim value={{ mcp_probe, refresh }} />}
    </>
  );
}
