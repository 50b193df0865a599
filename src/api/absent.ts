/** The parts of the hosted API that Drover lacks, by the first name after `/v1/`. docs/compatibility.md lists them. */
const absent = new Map([
  ["complete", "Text Completions: it runs agents, and is no model provider"],
  ["compliance", "compliance reviews"],
  ["messages", "the Messages API: it runs agents, and is no model provider"],
  ["models", "the Models API: GET /drover/v1/models lists the models that an agent can name"],
  ["organizations", "the Admin API: its own tenants, keys and quotas are under /drover/v1/"],
  ["tunnels", "tunnels"],
  ["user_profiles", "user profiles"],
]);

/** Why Drover refuses this path of the hosted API, if it does. */
export function absenceOf(path: string): string | undefined {
  const [, name = ""] = /^\/v1\/([^/]+)/.exec(path) ?? [];
  return absent.has(name) ? `Drover does not support ${absent.get(name)}.` : undefined;
}
