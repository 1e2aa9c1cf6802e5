import { percent } from "@evalfarm/util";
import { simulate } from "./climb.ts";
import { RATES, REPEATS, SIZES, coverage } from "./coverage.ts";
import { droppingFigures } from "./dropping.ts";
import { GRADER_CRASHES, ROWS } from "./scenarios.ts";

const TRIALS = Number(process.argv[2] ?? 2000);

function printRow(...cells: readonly string[]): void {
  console.log(`| ${cells.join(" | ")} |`);
}

const dropping = await droppingFigures(TRIALS);

printRow("truth", "`strict`", "`paired`");
printRow("---", "---:", "---:");
for (const row of ROWS) {
  const known = dropping.find(({ name }) => name === row.name)?.withDropping;
  printRow(
    row.name,
    percent((await simulate(row, { rules: "strict" }, TRIALS)).mergeRate),
    percent((known ?? (await simulate(row, { rules: "paired" }, TRIALS))).mergeRate),
  );
}

const decidedOnce = await simulate(GRADER_CRASHES, { rules: "paired" }, TRIALS, 1);
console.log(
  `\nWith errors only left out, "${GRADER_CRASHES.name}" merges ${percent(decidedOnce.mergeRate)}.`,
);

console.log();
printRow("truth", "attempts without", "attempts with", "saved", "merges without");
printRow("---", "---:", "---:", "---:", "---:");
for (const { name, withDropping, withoutDropping, saving } of dropping) {
  printRow(
    name,
    ...[withoutDropping, withDropping].map(({ uselessAttempts }) => uselessAttempts.toFixed(0)),
    percent(saving),
    percent(withoutDropping.mergeRate),
  );
}

console.log();
printRow("true rate", "repeats", ...SIZES.map((cases) => `${cases} cases`));
printRow("---", "---", ...SIZES.map(() => "---:"));
for (const rate of RATES) {
  for (const repeats of REPEATS) {
    const shares = SIZES.map((cases) => coverage(cases, rate, repeats, TRIALS));
    printRow(
      percent(rate),
      String(repeats),
      ...shares.map((share) => `${percent(share.rate)} / ${percent(share.change)}`),
    );
  }
}
