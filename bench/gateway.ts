import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { startMockProvider } from "../examples/mock-provider/server.ts";
import { median } from "./median.ts";
import { onFarm } from "./targets/farm.ts";
import { COMMAND, newFolder, run } from "./targets/sweep.ts";

const IN_FLIGHT = 32;
const CALL_MS = 100;
const CALLS_EACH = 150;
/** The first calls are not timed, while connections open and the code warms up. */
const WARM_UP = 50;
const ROUNDS = 3;

/** Times each call from its start to the end of its reply. Its argument says whether to stream. */
const CLIENT = `import { request } from "node:http";
const { ANTHROPIC_BASE_URL: url, ANTHROPIC_API_KEY: key } = process.env;
const messages = [{ role: "user", content: "word ".repeat(400) }];
const body = JSON.stringify({ model: "claude-haiku-4-5", max_tokens: 100, messages, stream: process.argv[2] === "true" });
const times = [];
const call = () => new Promise((resolve, reject) => {
  request(url + "/v1/messages", { method: "POST", headers: { "x-api-key": key } }, (reply) =>
    reply.resume().on("end", reply.statusCode === 200 ? resolve : reject)).on("error", reject).end(body);
});
await Promise.all(Array.from({ length: ${IN_FLIGHT} }, async () => {
  for (let made = 0; made < ${CALLS_EACH}; made++) {
    const start = performance.now();
    await call();
    if (made >= ${WARM_UP}) times.push(performance.now() - start);
  }
}));
console.log(times.reduce((sum, time) => sum + time) / times.length);`;

interface Row {
  name: string;
  measure(streams: boolean): Promise<number>;
}

const root = newFolder();
const provider = await startMockProvider(() => sleep(CALL_MS, { text: "word ".repeat(10) }));
Object.assign(process.env, provider.env);
const operator = join(root, "operator.toml");
writeFileSync(operator, `[upstreams.anthropic]\nconcurrency = ${IN_FLIGHT}`);
mkdirSync(join(root, "workspace"));
writeFileSync(join(root, "workspace/client.mjs"), CLIENT);
writeFileSync(join(root, "cases.jsonl"), '{"input": "none", "expected": "none"}');

async function direct(streams: boolean): Promise<number> {
  return Number((await run(process.execPath, [join(root, "workspace/client.mjs"), String(streams)])).stdout);
}

/** The same client as the app of a real sweep, with a budget and a limit, so that every call goes through the ledger. */
async function swept(streams: boolean, flags: string[], env = process.env): Promise<number> {
  const [config, output] = [join(root, "sweep.toml"), newFolder()];
  const keys = `workspace = "workspace"\ncases = "cases.jsonl"\nrun = ["{node}", "client.mjs", "${streams}"]\nrepeats = 1`;
  writeFileSync(config, `${keys}\nbudget_usd = 100\n[sandbox]\nimage = "host"\nupstreams = ["anthropic"]`);
  const { stdout } = await run(COMMAND, ["sweep", config, "--output", output, "--json", ...flags], { env });
  const { spend } = JSON.parse(stdout) as { spend: { calls: number } };
  if (spend.calls !== IN_FLIGHT * CALLS_EACH) throw new Error(`Only ${spend.calls} calls were metered`);
  return Number(
    (JSON.parse(readFileSync(join(output, "attempts.jsonl"), "utf8")) as { output: string }).output,
  );
}

function rowsOf(driver: string): Row[] {
  const flags = ["--driver", driver, "--operator-config", operator];
  const worker = [COMMAND, "worker", "--allow-host-image", ...flags];
  return [
    { name: `local run, ${driver}`, measure: (streams) => swept(streams, flags) },
    {
      name: `farm, ${driver}`,
      measure: (streams) => onFarm([worker], ({ env }) => swept(streams, [], env)),
    },
  ];
}

const rows = [{ name: "direct", measure: direct }, ...rowsOf("bubblewrap"), ...rowsOf("docker")].map(
  (row) => ({ ...row, whole: [] as number[], streamed: [] as number[] }),
);

// Interleaved, so that noise on the machine affects every row equally.
for (let round = 0; round < ROUNDS; round++) {
  for (const row of rows) {
    row.whole.push(await row.measure(false));
    row.streamed.push(await row.measure(true));
    provider.calls.length = 0;
  }
}

console.log(
  `Mean time of a ${CALL_MS} ms call, ${IN_FLIGHT} in flight, median of ${ROUNDS}; ${cpus().length} cores, Node ${process.version}\n`,
);
console.log(
  "| | whole reply | against direct | streamed | against direct |\n| --- | ---: | ---: | ---: | ---: |",
);
for (const row of rows) {
  const cells = (["whole", "streamed"] as const).flatMap((form) => [
    `${median(row[form]).toFixed(1)} ms`,
    `${(median(row[form]) / median(rows[0]?.[form] ?? [])).toFixed(3)}×`,
  ]);
  console.log(`| ${row.name} | ${cells.join(" | ")} |`);
}
await provider.close();
