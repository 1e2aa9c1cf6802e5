import { percent, points } from "@evalfarm/util";
import { meanOf, simulate } from "./climb.ts";
import { printRow } from "./print-row.ts";
import { reportingError, searchRows, trueGain } from "./search.ts";

export async function printSearchTable(trials: number): Promise<void> {
  printRow(
    "3,000 attempts",
    "merges",
    "true gain",
    "error of the gain",
    "proposals",
    "attempts on a useless edit",
  );
  printRow("---", "---:", "---:", "---:", "---:", "---:");
  for (const row of searchRows(3000)) {
    const { mergeRate, uselessAttempts, endings } = await simulate(row, {}, trials);
    printRow(
      row.name,
      percent(mergeRate),
      points(meanOf(endings, trueGain)),
      points(reportingError(endings)),
      meanOf(endings, ({ proposals }) => proposals).toFixed(0),
      uselessAttempts.toFixed(0),
    );
  }
}
