// Compares evalfarm with Harbor on examples/tasks. Needs `harbor` on the PATH, and an engine with bridge networks.
//   npm run bench:harbor -- [rewards] [speed] [--local-packages] [--trials N] [--concurrency N,N] [--output DIR]
import { mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import * as z from "zod";
import { localPackages } from "./local-packages.ts";
import { compareRewards } from "./rewards.ts";
import { compareSpeed } from "./speed.ts";
import { run } from "./tools.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    "local-packages": { type: "boolean" },
    trials: { type: "string", default: "64" },
    concurrency: { type: "string", default: "16,24" },
    output: { type: "string", default: tmpdir() },
  },
});
const partSchema = z.enum(["rewards", "speed"]);
const countSchema = z.coerce.number().int().positive();
const parts = positionals.length > 0 ? partSchema.array().parse(positionals) : partSchema.options;
const trials = countSchema.parse(values.trials);
const concurrencies = countSchema.array().parse(values.concurrency.split(","));

const version = await run("harbor", ["--version"]);
mkdirSync(values.output, { recursive: true });
const folder = mkdtempSync(join(resolve(values.output), "harbor-bench-"));
console.log(`Harbor ${version.trim()}. Both tools' results are in ${folder}\n`);

if (parts.includes("rewards")) {
  const flags = values["local-packages"] ? await localPackages(join(folder, "packages")) : [];
  if (!(await compareRewards(folder, flags))) process.exitCode = 1;
}
if (parts.includes("speed")) await compareSpeed(folder, trials, concurrencies);
