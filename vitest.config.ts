import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const longest = /sandbox\/contract|cli\/install|local-model\/real|durability\/|console\/management/;

/** The files that take minutes start first, so that the run does not end with one worker alone. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const isLong = ({ moduleId }: TestSpecification) => Number(longest.test(moduleId));
    return (await super.sort(files)).sort((a, b) => isLong(b) - isLong(a));
  }
}

export default defineConfig({
  test: {
    globalSetup: "test/support/global-setup.ts",
    include: ["test/**/*.test.ts"],
    sequence: { sequencer: LongestFirst },
    testTimeout: 240_000,
    hookTimeout: 120_000,
    // What is under test runs in processes of its own, so files can share a worker and what it has loaded.
    isolate: false,
    // Many tests mostly wait, for a deadline or the disk.
    maxWorkers: 3,
  },
});
