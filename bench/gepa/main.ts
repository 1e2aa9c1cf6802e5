// npm run bench:gepa -- [CLIMBS] [BUDGET...]
// evalfarm and the `gepa` package climb the same simulated apps, with the same cases, proposer and attempts.
import { percent, points } from "@evalfarm/util";
import { useless } from "../simulation/app.ts";
import { casesOf, meanOf, simulate } from "../simulation/climb.ts";
import { printRow } from "../simulation/print-row.ts";
import { Random } from "../simulation/random.ts";
import type { Row } from "../simulation/scenarios.ts";
import { searchRows, trueGain } from "../simulation/search.ts";
import { topicRate } from "../simulation/topics.ts";
import { type Gepa, startGepa } from "./peer.ts";

interface Outcome {
  gain: number;
  /** The gain that the tool reports, if it hands back a changed prompt as an improvement. */
  claim: number | null;
  proposals: number;
}

const [climbs = 100, ...budgets] = process.argv.slice(2).map(Number);

/** GEPA trains on the tuning cases, and validates on all the others. */
async function climbWithBoth(row: Row, gepa: Gepa): Promise<Record<"ours" | "theirs", Outcome[]>> {
  const { edits: edit, maxAttempts = 0 } = row;
  if (Array.isArray(edit)) throw new Error("GEPA needs an endless supply of proposals");
  const { endings } = await simulate(row, {}, climbs);
  const indices = (isTuning: boolean): number[] =>
    casesOf(row).flatMap(({ split }, index) => ((split === "tuning") === isTuning ? index : []));
  const theirs: Outcome[] = [];
  for (const [seed, { baseline }] of endings.entries()) {
    const options = { trainset: indices(true), valset: indices(false), max_metric_calls: maxAttempts, seed };
    const { app, ...rest } = await gepa.optimize(baseline, edit, new Random("gepa", row.name, seed), options);
    theirs.push({ gain: topicRate(app) - topicRate(baseline), ...rest });
  }
  const ours = endings.map((ending) => ({
    ...ending,
    gain: trueGain(ending),
    claim: ending.merged ? ending.reported : null,
  }));
  return { ours, theirs };
}

function meanGain(outcomes: readonly Outcome[]): number {
  return meanOf(outcomes, ({ gain }) => gain);
}

function describeGain(outcomes: readonly Outcome[]): string {
  const mean = meanGain(outcomes);
  const error = Math.sqrt(meanOf(outcomes, ({ gain }) => (gain - mean) ** 2) / (outcomes.length - 1));
  return `${(100 * mean).toFixed(1)} ± ${(100 * error).toFixed(1)}`;
}

function printComparison(name: string, ours: readonly Outcome[], theirs: readonly Outcome[]): void {
  const both = (describe: (outcomes: readonly Outcome[]) => string): string =>
    [ours, theirs].map(describe).join(" / ");
  printRow(
    name,
    both(describeGain),
    meanGain(theirs) > 0 ? `${(meanGain(ours) / meanGain(theirs)).toFixed(2)}×` : "",
    both((outcomes) => percent(meanOf(outcomes, ({ gain, claim }) => Number(claim !== null && gain <= 0)))),
    both((outcomes) => points(meanOf(outcomes, ({ gain, claim }) => (claim ?? 0) - gain))),
    both((outcomes) => meanOf(outcomes, ({ proposals }) => proposals).toFixed(0)),
  );
}

const gepa = startGepa();
printRow("evalfarm / GEPA", "true gain, points", "ratio", "false claims", "claimed less true", "proposals");
printRow("---", "---:", "---:", "---:", "---:", "---:");
for (const budget of budgets.length > 0 ? budgets : [3000, 10_000]) {
  const all = { ours: [] as Outcome[], theirs: [] as Outcome[] };
  const rows = searchRows(budget);
  for (const row of rows) {
    const { ours, theirs } = await climbWithBoth(row, gepa);
    printComparison(`${budget}: ${row.name}`, ours, theirs);
    all.ours.push(...ours);
    all.theirs.push(...theirs);
  }
  printComparison(`${budget}: all three`, all.ours, all.theirs);
  for (const row of budget > 3000 ? [] : rows.slice(0, 1)) {
    const { ours, theirs } = await climbWithBoth({ ...row, name: "no edit helps", edits: useless }, gepa);
    printComparison(`${budget}: no edit helps`, ours, theirs);
  }
}
gepa.stop();
