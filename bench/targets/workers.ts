import { startPostgres } from "../../test/support/postgres.ts";
import { bareBullMqRate } from "./bare-bullmq.ts";
import { onFarm } from "./farm.ts";
import { type Figure, medians } from "./figure.ts";
import { COMMAND, sweep } from "./sweep.ts";

const SLOTS = 2;
const TURNS = 12;
const WORKER = [
  COMMAND,
  "worker",
  "--driver",
  "bubblewrap",
  "--allow-host-image",
  "--concurrency",
  String(SLOTS),
];

/** Each worker has the same number of jobs to do, however many there are. */
function rateOf(workers: number): Promise<number> {
  const spec = { cases: workers * SLOTS * TURNS, command: ["sh", "-c", "sleep 3; echo ok"] };
  const commands = Array.from({ length: workers }, () => WORKER);
  return onFarm(commands, async ({ env }) => (await sweep(spec, [], env)).perSecond);
}

export async function workerFigures(): Promise<Figure[]> {
  const rates = await medians({ baseline: () => rateOf(1), ours: () => rateOf(32) });
  return [
    { measure: "32 workers against 1, on jobs that sleep", unit: "/s", ...rates, target: { least: 29 } },
  ];
}

const SMALL = { workers: 8, slots: 4, attempts: Number(process.env.BENCH_ATTEMPTS ?? 50_000), repeats: 25 };

function noOpRate(postgres?: string): Promise<number> {
  const { workers, slots, attempts, repeats } = SMALL;
  const worker = ["bash", "scripts/run-ts.sh", "bench/targets/no-op-worker.ts", String(slots)];
  const commands = Array.from({ length: workers }, () => worker);
  const spec = { cases: attempts / repeats, repeats };
  return onFarm(commands, async ({ env }) => (await sweep(spec, [], env)).perSecond, undefined, postgres);
}

export async function smallWorkerFigures(): Promise<Figure[]> {
  const server = await startPostgres({ isDurable: true });
  const { bare, sqlite, postgres } = await medians({
    bare: () => bareBullMqRate(SMALL.attempts, SMALL.workers, SMALL.slots),
    sqlite: () => noOpRate(),
    postgres: async () => noOpRate(await server.createDatabase()),
  }).finally(() => server.close());
  const measure = "eight 4-slot workers, no-op attempts, against bare BullMQ with the same workers";
  return [
    { measure, unit: "/s", ours: sqlite, baseline: bare, target: { least: 0.4 } },
    {
      measure: "the same on Postgres, against SQLite",
      unit: "/s",
      ours: postgres,
      baseline: sqlite,
      target: { least: 0.6 },
    },
  ];
}
