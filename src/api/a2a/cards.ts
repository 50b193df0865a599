import { hash, sign } from "node:crypto";
import type { ServerResponse } from "node:http";
import { canonical } from "../../protocol/a2a/canonical.ts";
import { legacyCard } from "../../protocol/a2a/legacy.ts";
import { type AgentCard, cardPath, type PublishedCard } from "../../protocol/a2a/wire.ts";
import type { Agent } from "../../protocol/agent.ts";
import { delegationExtension } from "../../protocol/delegation.ts";
import { cardVersionOf, findAbilities } from "../../store/invocations/abilities.ts";
import { jwksPath } from "../../vault/signing.ts";
import type { Site } from "../console/site.ts";
import { publicationOf } from "../invocations/published.ts";
import type { Services } from "../route.ts";
import { inputModesOf } from "./content.ts";
import { handoffOnCard } from "./handoff.ts";
import { type Describer, descriptionOf, skillsOf } from "./skills.ts";

export type CardReader = Describer &
  Pick<Services, "site" | "vaults"> & {
    readonly raw: { readonly request: Request; readonly response: ServerResponse };
  };

export function agentUrlOf(site: Site, request: Request, agentId: string): string {
  return new URL(`a2a/${agentId}`, site.consoleUrl(request.url)).href;
}

const extensions = [
  { uri: delegationExtension, description: "A repeated message id starts nothing new, and hops are counted." },
];

/** It holds no empty or default value, as verifiers differ on whether a signature covers those. */
async function cardOf(reader: CardReader, tenant: string, agent: Agent): Promise<AgentCard> {
  const url = agentUrlOf(reader.site, reader.raw.request, agent.id);
  const abilities = await findAbilities(reader.store, tenant, agent.id);
  return {
    name: agent.name,
    description: descriptionOf(agent),
    version: cardVersionOf(abilities ?? { version: agent.version, revision: 0 }),
    supportedInterfaces: [
      { url, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
      { url, protocolBinding: "HTTP+JSON", protocolVersion: "1.0" },
      { url, protocolBinding: "JSONRPC", protocolVersion: "0.3" },
    ],
    capabilities: {
      streaming: true,
      pushNotifications: true,
      extensions: [...extensions, ...handoffOnCard(reader, agent, url)],
    },
    securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: "Bearer", description: "A Drover key." } } },
    securityRequirements: [{ schemes: { bearer: { list: ["agents:invoke"] } } }],
    defaultInputModes: inputModesOf(agent),
    defaultOutputModes: ["text/plain", "application/json", "*/*"],
    skills: await skillsOf(reader, tenant, agent, abilities),
  };
}

/** One JWS. There is none for an address that the request alone vouches for: anybody could have theirs signed. */
function signaturesOf({ site, vaults, raw: { request, response } }: CardReader, card: object) {
  if (!site.isOwn(request.url, response.socket?.localAddress)) return undefined;
  const { privateKey, publicKey } = vaults.signingKey;
  const encoded = (text: string) => Buffer.from(text).toString("base64url");
  const jku = new URL(`.${jwksPath}`, site.consoleUrl(request.url)).href;
  const header = encoded(JSON.stringify({ alg: publicKey.alg, typ: "JOSE", kid: publicKey.kid, jku }));
  const signature = sign(null, Buffer.from(`${header}.${encoded(canonical(card))}`), privateKey);
  return [{ protected: header, signature: signature.toString("base64url") }];
}

export async function publishedCard(reader: CardReader, tenant: string, agent: Agent): Promise<PublishedCard> {
  const card = await cardOf(reader, tenant, agent);
  return {
    type: "card",
    agent_id: agent.id,
    url: `${agentUrlOf(reader.site, reader.raw.request, agent.id)}/${cardPath}`,
    is_public: publicationOf(agent)?.public_card ?? false,
    card: { ...card, signatures: signaturesOf(reader, card) },
  };
}

/** Clients of both versions ask for a card without naming theirs, so the older one has an address of its own. */
export async function cardReply(reader: CardReader, tenant: string, agent: Agent): Promise<Response> {
  const { url, headers: asked } = reader.raw.request;
  const isLegacy = asked.get("a2a-version") === "0.3" || new URL(url).pathname.endsWith(`/0.3/${cardPath}`);
  const current = await cardOf(reader, tenant, agent);
  const card = isLegacy ? legacyCard(current) : current;
  const body = JSON.stringify({ ...card, signatures: signaturesOf(reader, card) });
  const etag = `"${hash("sha256", body, "base64url").slice(0, 22)}"`;
  // Asking again costs a 304, and a change of abilities is then seen at once.
  const headers = { etag, "cache-control": "private, max-age=0", vary: "A2A-Version" };
  const known = asked.get("if-none-match") ?? "";
  if (known === "*" || known.includes(etag)) return new Response(null, { status: 304, headers });
  return new Response(body, { headers: { ...headers, "content-type": "application/json" } });
}
