import { redact, suiteLeakDetectors } from "@evalfarm/decision";
import type { Case, ClimbSpec, FileEntry, SuiteSpec, Tree } from "@evalfarm/protocol";
import { MIB, pathMatcher } from "@evalfarm/util";
import { allowMatcher, filesOf, isNamedIn, textWindows } from "@evalfarm/workspace";
import type { WorkflowRun } from "../../workflow-run.ts";
import { type LeakGuard, describeUnsearchable, filesQuoting } from "../subject.ts";
import { unseenTestFiles } from "./unseen-tests.ts";

/** How much of a test file is searched for test names. */
const MAX_TEST_BYTES = 4 * MIB;

/** A suite keeps its cases in its workspace, and runs the unseen ones in the same sandbox as the edited code. */
export function suiteLeakGuard(
  { blobs }: WorkflowRun,
  suite: SuiteSpec,
  climb: ClimbSpec,
  cases: readonly Case[],
): LeakGuard {
  const detectors = suiteLeakDetectors(cases, climb.leak_min_chars);
  const [isAllowed, isListed] = [allowMatcher(climb.allow), pathMatcher(climb.propose_sees ?? [])];
  const read = async (file: FileEntry): Promise<string> => {
    let text = "";
    for await (const window of textWindows(file, blobs.open(file.hash), MAX_TEST_BYTES)) text += window;
    return text;
  };
  // A test runner's report names its tests and has none of their text, so their files are found by name.
  const testFiles = (tree: Tree, command: readonly string[]): Promise<Set<string>> =>
    unseenTestFiles(filesOf(tree), read, {
      tests: cases.filter(({ id, input }) => input === id),
      command,
      isWanted: (path) => isAllowed(path) || isListed(path) || isNamedIn(climb.propose, path),
    });

  return {
    detector: detectors[0],
    detectors,
    async searchWorkspace(tree) {
      const [quoting, tests] = [
        await filesQuoting(detectors, tree, blobs),
        await testFiles(tree, suite.command),
      ];
      const gap =
        describeUnsearchable(cases, detectors[0]) ??
        (quoting.size === 0 && "The text of the unseen cases was found in no workspace file");
      const warning = `${gap}, so a file with their answers may not be hidden. List what the proposer needs in propose_sees.`;
      return {
        paths: new Set([...quoting, ...tests]),
        warnings: gap && tests.size === 0 && !climb.propose_sees ? [warning] : [],
      };
    },
    searchContext: async (tree) =>
      new Set([...(await filesQuoting(detectors, tree, blobs)), ...(await testFiles(tree, []))]),
    redactOutput: (value) => redact(value, detectors),
  };
}
