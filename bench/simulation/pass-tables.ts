import { percent, points } from "@evalfarm/util";
import { MEAN_LOGIT, type PassModel, trueRate } from "./app.ts";
import { type Ending, simulate } from "./climb.ts";
import { RATES, REPEATS, SIZES, coverage } from "./coverage.ts";
import { printRow } from "./print-row.ts";
import { GRADER_CRASHES, ROWS } from "./scenarios.ts";
import { reportingError } from "./search.ts";

/** The true gain of edits that move all cases alike. */
function shiftGain({ baseline, kept }: Ending, passModel: PassModel): number {
  const shift = (kept.logits[0] ?? 0) - (baseline.logits[0] ?? 0);
  return trueRate(MEAN_LOGIT + shift, passModel) - trueRate(MEAN_LOGIT, passModel);
}

export async function printPassTables(trials: number): Promise<void> {
  printRow("truth", "`strict`", "`paired`", "its attempts", "on a useless edit", "error of the gain");
  printRow("---", "---:", "---:", "---:", "---:", "---:");
  for (const row of ROWS) {
    const { mergeRate, attempts, uselessAttempts, endings } = await simulate(row, {}, trials);
    const isReal = row.objective === "quality" && row.atMost === undefined;
    printRow(
      row.name,
      percent((await simulate(row, { rules: "strict" }, trials)).mergeRate),
      percent(mergeRate),
      attempts.toFixed(0),
      uselessAttempts ? uselessAttempts.toFixed(0) : "",
      isReal ? points(reportingError(endings, (ending) => shiftGain(ending, row.passModel))) : "",
    );
  }

  const decidedOnce = await simulate(GRADER_CRASHES, { rules: "paired" }, trials, 1);
  console.log(
    `\nWith errors only left out, "${GRADER_CRASHES.name}" merges ${percent(decidedOnce.mergeRate)}.`,
  );

  console.log();
  printRow("true rate", "repeats", ...SIZES.map((cases) => `${cases} cases`));
  printRow("---", "---", ...SIZES.map(() => "---:"));
  for (const rate of RATES) {
    for (const repeats of REPEATS) {
      const shares = SIZES.map((cases) => coverage(cases, rate, repeats, trials));
      printRow(
        percent(rate),
        String(repeats),
        ...shares.map((share) => `${percent(share.rate)} / ${percent(share.change)}`),
      );
    }
  }
}
