/** How the tests are run: which also with each `ServerProcess` a cluster, and how many at once. */

/** They run on one machine, but use the run's PostgreSQL or S3 server. */
export const withSharedParts = [
  "test/cluster/{admission,blobs,migration,volumes}.test.ts",
  "test/cluster/{migration,volume}-limits.test.ts",
  "test/sandbox/contract.test.ts",
];

/** In every run. */
export const apiSuite = ["test/api/{refusals,resources,turns}.test.ts"];

/** With `npm run test:cluster`: all that drive a server through its API. */
export const wholeSuite = [
  "test/{a2a,api,audit,context,delegation,deployments,gateway,identity,imports,instances,interceptors}/*.test.ts",
  "test/{mcp-server,memory,models,modes,moving,threads,tools,vault,watching,webhooks,workflows}/*.test.ts",
];

/** Files in those folders that would be no different on a cluster. */
export const notOnCluster = [
  // They start no server. Those that open a store already do so on both databases.
  "test/audit/facts.test.ts",
  "test/gateway/constraints.test.ts",
  "test/identity/store.test.ts",
  "test/interceptors/{masking,scanners}.test.ts",
  "test/memory/{docs,queries,search}.test.ts",
  "test/models/vendors.test.ts",
  "test/threads/members.test.ts",
  "test/vault/refresh.test.ts",
  "test/watching/store.test.ts",
  "test/webhooks/outbox.test.ts",
  // They are about the single machine: its key file, and an example that starts two such servers.
  "test/vault/master-key.test.ts",
  "test/moving/example.test.ts",
];

/** How many files run at once. Many tests mostly wait, for a deadline or the disk. */
export const workers = 4;
