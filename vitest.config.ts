import { relative } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { apiSuite, notOnCluster, wholeSuite, withSharedParts, workers } from "./test/support/suites.ts";

/** Longest first. Vitest goes by a file's size, and some of the smallest take half a minute. */
const slow = [
  /sandbox\/contract|cli\/install|limits\/(limits|deadlines)/,
  /durability\/|cluster\/chaos/,
  /console\//,
  /test\/examples|a2a\/clients|local-model\/real|images\/packages|models\/providers|sandbox\//,
  /cluster\/|cli\/|moving\/|example/,
];

/** Slow files start first, so that the run does not end with one worker alone. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) =>
      [...slow, /./].findIndex((pattern) => pattern.test(relative(this.ctx.config.root, moduleId)));
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

const common = {
  testTimeout: 240_000,
  hookTimeout: 120_000,
  // What is under test runs in processes of its own, so files can share a worker and what it has loaded.
  isolate: false,
  setupFiles: "test/support/leaks.ts",
  maxWorkers: workers,
  tags: [{ name: "slow", description: "Too costly for every change: `npm run test:slow` runs these." }],
};

const project = (name: string, test: object) => ({ extends: false as const, test: { ...common, name, ...test } });
const globalSetup = "test/support/cluster-setup.ts";

const main = project("main", { include: ["test/**/*.test.ts"], exclude: withSharedParts });
const parts = project("parts", { include: withSharedParts, globalSetup });
const onCluster = (include: string[]) =>
  project("cluster", { include, exclude: notOnCluster, env: { DROVER_TEST_ON: "cluster" }, globalSetup });

export default defineConfig(({ mode }) => ({
  test: {
    globalSetup: "test/support/global-setup.ts",
    projects: mode === "cluster" ? [onCluster(wholeSuite)] : [main, parts, onCluster(apiSuite)],
    sequence: { sequencer: LongestFirst },
  },
}));
