// One very large run on a shared farm: what the coordinator keeps, and how long other users wait.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { groupBy } from "@evalfarm/util";
import { median } from "../median.ts";
import { NO_OP_WORKER } from "./coordinator.ts";
import { onFarm } from "./farm.ts";
import { type Figure, rounds } from "./figure.ts";
import { COMMAND, newFolder, run, sweep } from "./sweep.ts";

/** A fraction of the cases, for a quick trial. */
const SHARE = Number(process.env.BENCH_SHARE ?? 1);
const CASES = { sweep: 1_000_000 * SHARE, climb: 100_000 * SHARE };
const [MAX_MB, MAX_MS] = [512, 250];
const REQUEST_EVERY_MS = 20;
const REQUESTS_PER_WINDOW = 10_000 / REQUEST_EVERY_MS;

/** About 250 bytes, so that a million are nearly as large as a case file may be. Half are searched for in the workspace. */
function ticket(n: number): object {
  const parcel = (n * 7919) % 1_000_003;
  return {
    input: `Customer ${n} writes: "Parcel ${parcel} was due on Monday, and the tracking page has not changed since it left the depot. Where is it now, and can I still change the address for order ${n + parcel}?"`,
    expected: "ok",
    split: ["tuning", "held_out", "tuning", "sealed"][n % 4],
  };
}

export async function manyCasesFigures(): Promise<Figure[]> {
  const workspace = newFolder();
  writeFileSync(join(workspace, "prompt.md"), "Tell each customer where the parcel is.\n");
  const { ours } = await rounds({
    ours: () =>
      onFarm([NO_OP_WORKER], async (farm) => {
        const { peakMb } = await sweep({ cases: CASES.sweep, caseOf: ticket, workspace }, [], farm.env);
        return { coordinator: farm.coordinatorPeakMb(), command: peakMb };
      }),
  });
  return (["coordinator", "command"] as const).map((part) => ({
    measure: `the ${part}'s peak memory on ${CASES.sweep.toLocaleString("en")} distinct cases`,
    unit: " MB",
    ours: median(ours.map((round) => round[part])),
    baseline: MAX_MB,
    target: { most: 1 },
  }));
}

/** One step, whose edit mends a fifth of the failures, and the final test. Fails unless that ends in a merge. */
async function climb(env: NodeJS.ProcessEnv): Promise<void> {
  const folder = newFolder();
  mkdirSync(join(folder, "workspace"));
  writeFileSync(join(folder, "workspace/prompt.md"), "");
  const lines = Array.from({ length: CASES.climb }, (_, n) =>
    JSON.stringify({ input: `Customer ${n} asks where parcel ${(n * 7919) % 100_003} is`, expected: "ok" }),
  );
  writeFileSync(join(folder, "cases.jsonl"), lines.join("\n"));
  const config = [
    `workspace = "workspace"\nallow = ["prompt.md"]\ncases = "cases.jsonl"`,
    `run = ["echo", "answer"]\npropose = ["echo", "propose"]`,
    `repeats = 1\nmax_iterations = 1\n[sandbox]\nimage = "host"`,
  ];
  writeFileSync(join(folder, "climb.toml"), config.join("\n"));
  const args = [COMMAND, "hillclimb-run", join(folder, "climb.toml"), "--output", join(folder, "out")];
  await run(process.execPath, args, { env });
  if (readFileSync(join(folder, "workspace/prompt.md"), "utf8") === "") throw new Error("Nothing was merged");
}

/** Lists runs as a member of another project. Requests go out on schedule, so that a stall delays all that fall in it. */
async function latenciesDuring(env: NodeJS.ProcessEnv, work: () => Promise<void>): Promise<number[]> {
  const member = ["--name", "other", "--role", "member", "--project", "other", "--json"];
  const { stdout } = await run(process.execPath, [COMMAND, "token", "create", ...member], { env });
  const headers = { authorization: `Bearer ${(JSON.parse(stdout) as { secret: string }).secret}` };
  async function request(): Promise<number> {
    const start = performance.now();
    const response = await fetch(`${env.EVALFARM_URL}/v1/runs`, { headers });
    if (!response.ok) throw new Error(await response.text());
    await response.json();
    return performance.now() - start;
  }
  await request();
  const requests: Promise<number>[] = [];
  const ended = work().then(() => true);
  while (!(await Promise.race([ended, sleep(REQUEST_EVERY_MS, false)]))) requests.push(request());
  return Promise.all(requests);
}

function p99(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.ceil(0.99 * values.length) - 1] ?? NaN;
}

export async function largeClimbFigures(): Promise<Figure[]> {
  const { ours } = await rounds({
    ours: () =>
      onFarm([NO_OP_WORKER], async (farm) => {
        const latencies = await latenciesDuring(farm.env, () => climb(farm.env));
        const windows = groupBy(latencies.entries(), ([at]) => Math.floor(at / REQUESTS_PER_WINDOW));
        const ofWindows = Array.from(windows.values(), (window) => p99(window.map(([, ms]) => ms)));
        return {
          whole: p99(latencies),
          // Scoring is a small part of a climb's time, and could hide in the last percent.
          worst: Math.max(...ofWindows),
          slowest: Math.max(...latencies),
          requests: latencies.length,
          coordinatorMb: farm.coordinatorPeakMb(),
        };
      }),
  });
  const figure = (measure: string, key: "whole" | "worst"): Figure => ({
    measure,
    unit: " ms",
    ours: median(ours.map((round) => round[key])),
    baseline: MAX_MS,
    target: { most: 1 },
  });
  return [
    figure(`another user's p99 during a climb of ${CASES.climb.toLocaleString("en")} cases`, "whole"),
    figure("the same, in its worst ten seconds", "worst"),
  ];
}
