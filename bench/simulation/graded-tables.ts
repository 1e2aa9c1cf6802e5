import { percent } from "@evalfarm/util";
import { simulate } from "./climb.ts";
import { GRADED_SIZES, SHAPES, gradedCoverage } from "./graded-coverage.ts";
import { GUARDED_ROWS, OBJECTIVE_ROWS, unguarded } from "./graded-scenarios.ts";
import { printRow } from "./print-row.ts";

export async function printGradedTables(trials: number): Promise<void> {
  printRow("mean / change", ...GRADED_SIZES.map((cases) => `${cases} cases`));
  printRow("---", ...GRADED_SIZES.map(() => "---:"));
  for (const shape of SHAPES) {
    const shares = GRADED_SIZES.map((cases) => gradedCoverage(shape, cases, 5 * trials));
    printRow(shape.name, ...shares.map(({ mean, change }) => `${percent(mean)} / ${percent(change)}`));
  }

  console.log();
  printRow("objective and truth", "merges");
  printRow("---", "---:");
  for (const row of OBJECTIVE_ROWS) printRow(row.name, percent((await simulate(row, {}, trials)).mergeRate));

  console.log();
  printRow("truth", "merges without guardrails", "with");
  printRow("---", "---:", "---:");
  for (const row of GUARDED_ROWS) {
    const figures = [await simulate(unguarded(row), {}, trials), await simulate(row, {}, trials)];
    printRow(row.name, ...figures.map(({ mergeRate }) => percent(mergeRate)));
  }
}
