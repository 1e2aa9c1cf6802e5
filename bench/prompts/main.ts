// Compares evalfarm with promptfoo and Inspect AI on many short prompts, against one mock provider. Needs Linux.
//   npm run bench:prompts -- [evalfarm] [promptfoo] [inspect] [--prompts N] [--latency MS] [--concurrency N,N]
import { parseArgs } from "node:util";
import * as z from "zod";
import { median } from "../median.ts";
import { rounds, tableOf } from "../targets/figure.ts";
import { newFolder } from "../targets/sweep.ts";
import { measure } from "./measure.ts";
import { questionsOf, startMock } from "./mock.ts";
import { TOOLS } from "./tools.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    prompts: { type: "string", default: "5000" },
    latency: { type: "string", default: "0" },
    concurrency: { type: "string", default: "16,64" },
  },
});
const toolSchema = z.enum(["evalfarm", "promptfoo", "inspect"]);
type ToolName = z.infer<typeof toolSchema>;
const countSchema = z.coerce.number().int().positive();
const tools = positionals.length > 0 ? toolSchema.array().parse(positionals) : toolSchema.options;
const prompts = countSchema.parse(values.prompts);
const concurrencies = countSchema.array().parse(values.concurrency.split(","));
const mock = await startMock(z.coerce.number().nonnegative().parse(values.latency));

interface Outcome {
  perSecond: number;
  peakMb: number;
}

async function runOnce(tool: ToolName, count: number, concurrency?: number): Promise<Outcome> {
  const { questions, passes } = questionsOf(count);
  const { command, countPasses } = TOOLS[tool]({
    folder: newFolder(),
    url: mock.url,
    questions,
    concurrency,
  });
  mock.asked.length = 0;
  const { seconds, peakMb, printed } = await measure(command);
  const [calls, distinct] = [mock.asked.length, new Set(mock.asked).size];
  if (calls !== count || distinct !== count) {
    throw new Error(`${tool} made ${calls} calls for ${distinct} of ${count} prompts:\n${printed}`);
  }
  const passed = await countPasses(printed);
  if (passed !== passes) throw new Error(`${tool} passed ${passed} prompts, not ${passes}:\n${printed}`);
  return { perSecond: count / seconds, peakMb };
}

const runs = tools.flatMap((tool) => [
  { tool, name: `${tool}, defaults`, concurrency: undefined },
  ...(tool === "evalfarm" ? [] : concurrencies).map((concurrency) => ({
    tool,
    name: `${tool}, tuned, ${concurrency} at a time`,
    concurrency,
  })),
]);
// No tool's time includes reading its files from disk, or compiling them, for the first time.
for (const tool of tools) await runOnce(tool, 10);
const outcomes = await rounds(
  Object.fromEntries(runs.map((run) => [run.name, () => runOnce(run.tool, prompts, run.concurrency)])),
);
mock.close();

const rows = runs.map(({ tool, name }) => {
  const medianOf = (key: keyof Outcome): number => median(outcomes[name]?.map((one) => one[key]) ?? []);
  return { tool, name, perSecond: medianOf("perSecond"), peakMb: medianOf("peakMb") };
});
console.log(`| ${prompts} prompts, ${values.latency} ms a reply | attempts a second | peak memory |`);
console.log("| --- | ---: | ---: |");
for (const row of rows) {
  console.log(`| ${row.name} | ${row.perSecond.toFixed(1)} | ${row.peakMb.toFixed(0)} MB |`);
}

const ours = rows.find(({ tool }) => tool === "evalfarm");
const peers = rows.filter((row) => row !== ours);
const [fastest] = peers.toSorted((a, b) => b.perSecond - a.perSecond);
const [smallest] = peers.toSorted((a, b) => a.peakMb - b.peakMb);
if (ours && fastest && smallest) {
  const speed = { ours: ours.perSecond, baseline: fastest.perSecond, target: { least: 2 } };
  const memory = { ours: ours.peakMb, baseline: smallest.peakMb, target: { most: 1 } };
  const table = tableOf([
    { measure: `attempts, against the fastest: ${fastest.name}`, unit: "/s", ...speed },
    { measure: `peak memory, against the smallest: ${smallest.name}`, unit: " MB", ...memory },
  ]);
  console.log(`\n${table}`);
}
