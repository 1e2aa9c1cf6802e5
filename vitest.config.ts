import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** Vitest starts with the largest files, but the longest to run are small ones. */
const LONGEST =
  /[/.](conformance|long-outputs|examples|built-in-proposer|scenarios|data-sets|slow|simulation|graded)\.test\.ts$/;

/** Unit tests first, and one project at a time, since a worker that changes project starts over. */
class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ project, moduleId }: TestSpecification): string =>
      `${project.name === "unit" ? 0 : 1} ${project.name} ${LONGEST.test(moduleId) ? 0 : 1}`;
    return (await super.sort(files)).toSorted((a, b) => rank(a).localeCompare(rank(b)));
  }
}

/** What `npm test` runs of the whole command: its main paths, its isolation and its compatibility with releases. */
const CORE = ["test/{sweep,climb-run-form,isolation}.test.ts", "test/released/*.test.ts"];

/** Unit tests that need many trials or a large input, and so stay out of `npm run test:unit`. */
const SLOW_UNIT = "{packages,apps}/*/src/**/*.slow.test.ts";

const SIMULATION = "bench/**/*.test.ts";
const FULL_ONLY = process.env.EVALFARM_TEST_FULL ? [] : ["test/corpus/promptfoo*"];

/**
 * Each project transforms the sources again, and starts workers and warm processes of its own. So for `.ci/run`,
 * `unit` takes in `slow-unit` and `simulation`, and `system` takes in `core`, `faults` and perhaps `corpus`.
 */
const merged = process.env.EVALFARM_TEST_MERGED;
const NOT_SYSTEM = [
  "test/{agents,deploy,install,model,podman,pods}/**",
  ...(merged ? [] : ["test/faults/**", ...CORE]),
  ...(merged === "with-corpus" ? FULL_ONLY : ["test/corpus/**"]),
];

// Loading the packages again for each file would take longer than the tests.
const inProcess = { testTimeout: merged ? 360_000 : 120_000, isolate: false };
const slow = { testTimeout: 360_000, hookTimeout: 360_000 };
// See test/support/warm-cli.ts. The other projects start a new process for every command.
const warm = { isolate: false, env: { EVALFARM_TEST_WARM: "1" } };

export default defineConfig({
  test: {
    // Most tests wait for processes, so a small machine has room for more than it has cores.
    maxWorkers: 4,
    sequence: { sequencer: LongestFirst },
    projects: [
      {
        test: {
          name: "unit",
          include: [
            "{packages,apps}/*/src/**/*.test.ts",
            "scripts/*.test.ts",
            ...(merged ? [SIMULATION] : []),
          ],
          exclude: merged ? [] : [SLOW_UNIT],
          ...inProcess,
        },
      },
      { test: { name: "slow-unit", include: [SLOW_UNIT], ...inProcess } },
      { test: { name: "core", include: CORE, ...warm, ...slow } },
      {
        test: {
          name: "system",
          include: ["test/**/*.test.ts"],
          exclude: NOT_SYSTEM,
          ...warm,
          ...slow,
        },
      },
      { test: { name: "faults", include: ["test/faults/**/*.test.ts"], ...warm, ...slow } },
      { test: { name: "install", include: ["test/install/*.test.ts"], ...slow, testTimeout: 600_000 } },
      { test: { name: "simulation", include: [SIMULATION], testTimeout: 1_800_000 } },
      {
        test: {
          name: "corpus",
          include: ["test/corpus/**/*.test.ts"],
          exclude: FULL_ONLY,
          ...warm,
          ...slow,
          testTimeout: 900_000,
        },
      },
      {
        test: {
          name: "model",
          include: ["test/model/*.test.ts"],
          testTimeout: 900_000,
          hookTimeout: 900_000,
        },
      },
      { test: { name: "agents", include: ["test/agents/*.test.ts"], ...slow, testTimeout: 1_800_000 } },
      { test: { name: "podman", include: ["test/podman/*.test.ts"], ...slow } },
      { test: { name: "deploy", include: ["test/deploy/*.test.ts"], ...slow } },
      { test: { name: "pods", include: ["test/pods/*.test.ts"], ...slow } },
    ],
  },
});
