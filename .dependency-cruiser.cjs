/** A folder imports only from those before it. docs/architecture.md says what each is for. */
const layers = [
  "protocol",
  "net",
  "blobs",
  "host",
  "hand",
  "plan",
  "session",
  "policy",
  "store",
  "vault",
  "backups",
  "models",
  "memory",
  "interceptors",
  "sandboxes",
  "tools",
  "brain",
  "jobs",
  "telemetry",
  "api",
  "config",
  "server",
  "client",
  "index",
  "cli",
];

const inside = (names) => `^src/(${names.join("|")})(/|\\.ts$)`;

module.exports = {
  forbidden: [
    ...layers.slice(0, -1).map((layer, index) => ({
      name: `${layer}-imports-only-earlier-layers`,
      severity: "error",
      from: { path: inside([layer]) },
      to: { path: inside(layers.slice(index + 1)) },
    })),
    { name: "every-folder-is-a-layer", severity: "error", from: {}, to: { path: "^src/", pathNot: inside(layers) } },
    {
      name: "the-hand-stays-small",
      severity: "error",
      from: { path: inside(["hand"]) },
      to: { path: inside(["host"]) },
    },
    {
      name: "decisions-are-pure",
      severity: "error",
      from: { path: inside(["session"]) },
      to: { pathNot: [inside(["protocol", "plan", "session"]), "^(node:)?assert$", "^node_modules/zod/"] },
    },
    {
      name: "plans-are-pure",
      severity: "error",
      from: { path: inside(["plan"]) },
      to: { pathNot: [inside(["protocol", "plan"]), "^(node:)?assert$", "^node_modules/(acorn|zod)/"] },
    },
    {
      name: "policy-is-pure",
      severity: "error",
      from: { path: inside(["policy"]) },
      to: {
        path: "^src/|^(node:)?(fs|net|http|child_process)",
        pathNot: inside(["protocol", "plan", "session", "policy"]),
      },
    },
    {
      name: "the-client-runs-in-a-browser",
      severity: "error",
      from: { path: inside(["client"]) },
      to: {
        dependencyTypesNot: ["type-only"],
        pathNot: [
          inside(["client"]),
          "^src/protocol/(headers|limits|webhook-types)\\.ts$",
          "^node_modules/eventsource-parser/",
        ],
      },
    },
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
    {
      name: "no-development-packages",
      severity: "error",
      from: {},
      to: { dependencyTypes: ["npm-dev", "npm-no-pkg"] },
    },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
