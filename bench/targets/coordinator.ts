import { Queue, Worker } from "bullmq";
import { median } from "../median.ts";
import { onFarm } from "./farm.ts";
import { type Figure, rounds, secondsOf } from "./figure.ts";
import { type Swept, sweep } from "./sweep.ts";

export const NO_OP_WORKER = ["bash", "scripts/run-ts.sh", "bench/targets/no-op-worker.ts"];
const SHAPE = { repeats: 25, variants: 4 };
const CASES = { small: 1000, large: 10_000 };
const BARE = { jobs: 50_000, bulk: 1000, concurrency: 256 };
const MAX_MB = 512;

async function bareBullMqRate(path: string): Promise<number> {
  const connection = { path };
  const queue = new Queue("bare", { connection, defaultJobOptions: { removeOnComplete: true } });
  const worker = new Worker("bare", () => Promise.resolve(), { connection, concurrency: BARE.concurrency });
  let completed = 0;
  const finished = new Promise((resolve) =>
    worker.on("completed", () => ++completed === BARE.jobs && resolve(null)),
  );
  const bulk = Array.from({ length: BARE.bulk }, () => ({ name: "no-op", data: {} }));
  const seconds = await secondsOf(async () => {
    for (let added = 0; added < BARE.jobs; added += BARE.bulk) await queue.addBulk(bulk);
    await finished;
  });
  await Promise.all([worker.close(), queue.close()]);
  return BARE.jobs / seconds;
}

type Measured = Partial<Swept & { coordinatorMb: number }>;

function noOpSweep(cases: number): Promise<Measured> {
  return onFarm([NO_OP_WORKER], async (farm) => ({
    ...(await sweep({ cases, ...SHAPE }, [], farm.env)),
    coordinatorMb: farm.coordinatorPeakMb(),
  }));
}

export async function coordinatorFigures(): Promise<Figure[]> {
  const { bare, small, large } = await rounds<"bare" | keyof typeof CASES, Measured>({
    bare: () => onFarm([], async ({ redis }) => ({ perSecond: await bareBullMqRate(redis) })),
    small: () => noOpSweep(CASES.small),
    large: () => noOpSweep(CASES.large),
  });
  const of = (all: readonly Measured[], key: keyof Measured): number =>
    median(all.map((each) => each[key] ?? NaN));
  const growth = (key: keyof Measured): Pick<Figure, "ours" | "baseline"> => ({
    ours: of(large, key),
    baseline: of(small, key),
  });
  return [
    {
      measure: "1,000,000 no-op attempts against bare BullMQ jobs",
      unit: "/s",
      ours: of(large, "perSecond"),
      baseline: of(bare, "perSecond"),
      target: { least: 0.3 },
    },
    { measure: "their time, against 100,000", unit: " s", ...growth("seconds"), target: { most: 12 } },
    {
      measure: `the coordinator's peak memory, against ${MAX_MB} MB`,
      unit: " MB",
      ours: of(large, "coordinatorMb"),
      baseline: MAX_MB,
      target: { most: 1 },
    },
    { measure: "the same, against 100,000", unit: " MB", ...growth("coordinatorMb"), target: { most: 1.5 } },
    {
      measure: "that of the command that writes the run folder, against 100,000",
      unit: " MB",
      ...growth("peakMb"),
      target: { most: 1.5 },
    },
  ];
}
