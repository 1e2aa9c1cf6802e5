import { printGradedTables } from "./graded-tables.ts";
import { printPassTables } from "./pass-tables.ts";
import { printSearchTable } from "./search-table.ts";

// npm run simulate -- [TRIALS] [passes|search|scores]
const [trials = "1000", only] = process.argv.slice(2);

const tables = { passes: printPassTables, search: printSearchTable, scores: printGradedTables };
for (const [name, print] of Object.entries(tables)) {
  if (name !== (only ?? name)) continue;
  await print(Number(trials));
  console.log();
}
