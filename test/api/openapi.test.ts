import { Ajv2020 } from "ajv/dist/2020.js";
import { beforeAll, expect, test } from "vitest";
import { routes } from "../../src/api/routes.ts";
import { DroverClient } from "../../src/client/index.ts";
import { asking, sharedRig } from "../support/rig.ts";
import { bash, steps } from "../support/scripted/server.ts";
import { apiKey } from "../support/server-process.ts";

const rig = sharedRig();
const ajv = new Ajv2020({ strict: false, validateFormats: false });
let document;
beforeAll(async () => {
  document = await (await fetch(`${rig.server.url}/openapi.json`)).json();
});

const operationOf = (method, path) => document.paths[path.replace(/:(\w+)/g, "{$1}")][method.toLowerCase()];
const fits = (schema, value) => ajv.validate({ ...schema, components: document.components }, value) || ajv.errorsText();

test("it describes every route under a name of its own, in schemas that are valid and whose references resolve", () => {
  const operations = routes.map(({ method, path }) => operationOf(method, path));
  expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(routes.length);
  const schemas = operations.flatMap(({ parameters, requestBody, responses }) =>
    [...parameters, ...Object.values({ ...requestBody?.content }), ...Object.values(responses[200].content)].flatMap(
      ({ schema }) => schema ?? [],
    ),
  );
  expect(
    [...schemas, ...Object.values(document.components.schemas)].filter((each) => !ajv.validateSchema(each)),
  ).toEqual([]);
  const targets = [...JSON.stringify(document).matchAll(/"\$ref":"#\/components\/(\w+)\/([^"]+)"/g)];
  expect(targets.filter(([, kind, name]) => !document.components[kind][name]).map(([ref]) => ref)).toEqual([]);
});

test("every field and parameter is in snake_case, the log's too, but for those of A2A's cards", () => {
  const { AgentCard: _, ...schemas } = document.components.schemas;
  const names = new Set();
  JSON.stringify([document.paths, schemas], (_key, value) => {
    if (value?.type === "object") for (const name of Object.keys(value.properties ?? {})) names.add(name);
    if (value?.in === "query") names.add(value.name);
    return value;
  });
  expect(names).toContain("remote_name");
  expect([...names].filter((name) => /[A-Z]/.test(name))).toEqual([]);
});

test("a request's schema takes and refuses what the server does", async () => {
  const { schema } = operationOf("POST", "/v1/agents").requestBody.content["application/json"];
  const good = { name: "a", model: "default" };
  const bodies = [
    good,
    { ...good, name: 3 },
    { ...good, colour: "red" },
    { name: "a" },
    { ...good, tools: [{ type: "x" }] },
  ];
  const answers = await Promise.all(bodies.map(async (body) => (await rig.http("POST", "/v1/agents", body)).status));
  expect(answers).toEqual([200, 400, 400, 400, 400]);
  expect(bodies.map((body) => (fits(schema, body) === true ? 200 : 400))).toEqual(answers);

  const query = Object.fromEntries(
    operationOf("GET", "/v1/sessions").parameters.map((each) => [each.name, each.schema]),
  );
  expect(query).toMatchObject({
    limit: { type: "integer", minimum: 1, default: 20 },
    include_archived: { type: "boolean" },
    statuses: { type: "array" },
    page: { type: "string" },
    "created_at[gt]": { format: "date-time" },
  });
  expect(operationOf("POST", "/v1/files").requestBody.content["multipart/form-data"].schema.properties.file).toEqual({
    type: "string",
    format: "binary",
  });
});

test("what the typed client reads of a session and its tenant fits the replies' schemas", async () => {
  const session = await rig.session(steps({ name: "write", input: { file_path: "a", content: "a" } }, bash("true")), {
    agent: { tools: [asking("bash")] },
  });
  await session.turn();
  const client = new DroverClient({ url: rig.server.url, key: apiKey });
  const params = {
    session: session.id,
    agent: "agent_starter",
    environment: "env_starter",
    sandbox: session.sandboxId,
  };
  const readable = routes.filter(
    ({ method, path, query }) =>
      method === "GET" &&
      !path.includes("/work") &&
      (query?.safeParse({}).success ?? true) &&
      [...path.matchAll(/:(\w+)/g)].every(([, name]) => name in params),
  );
  const verdicts = {};
  for (const { path } of readable) {
    const schema = operationOf("GET", path).responses[200].content["application/json"]?.schema;
    if (schema) verdicts[path] = fits(schema, await client.get(path, { params }));
  }
  expect(Object.keys(verdicts).length).toBeGreaterThan(30);
  expect(Object.entries(verdicts).filter(([, verdict]) => verdict !== true)).toEqual([]);
  const { schema } = operationOf("GET", "/v1/sessions/:session").responses[200].content["application/json"];
  expect(fits(schema, { ...(await session.retrieve()), status: "asleep" })).toMatch(/status must be/);
});

test("its patterns have no Unicode class, which Python's tools cannot read, and still refuse a control character", () => {
  expect(JSON.stringify(document)).not.toMatch(/\\[pP]\{/);
  const { schema } = operationOf("GET", "/v1/vaults").parameters.find(({ name }) => name === "end_user");
  expect(["é", "a\u0085"].map((name) => fits(schema, name) === true)).toEqual([true, false]);
});
