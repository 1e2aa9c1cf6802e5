// soak [SEED] [ATTEMPTS] [FAULTS]: two sweeps and a climb on Postgres and S3, while parts of the farm fail at random.
import { deepStrictEqual, ok } from "node:assert";
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FarmClient } from "@evalfarm/client";
import type { ListedRun, Progress } from "@evalfarm/protocol";
import { groupBy, sum } from "@evalfarm/util";
import { startMockProvider } from "../../examples/mock-provider/server.ts";
import { startPostgres } from "../../test/support/postgres.ts";
import { startS3 } from "../../test/support/s3.ts";
import { FarmProcess } from "../farm-process.ts";
import { freePort } from "../free-port.ts";
import { Random } from "../simulation/random.ts";
import { EVALS, answer, writeEvals } from "./evals.ts";
import { RandomFaults, type Victim, inflict, victimOf } from "./faults.ts";
import { checkSpend, outcomeOf, sandboxesIn } from "./outcome.ts";

const [SEED = 1, ATTEMPTS = 10_000, FAULTS = 100] = process.argv.slice(2).map(Number);
const COMMAND = "apps/cli/bin/evalfarm.js";
/** Long enough for a reaper to run once. */
const REAPED_MS = 12_000;
const MAX_TAKEOVER_SECONDS = 30;

const root = mkdtempSync(join(tmpdir(), "evalfarm-soak-"));
const [redis, temp, operator] = [join(root, "redis.sock"), join(root, "tmp"), join(root, "operator.toml")];
console.log(`The runs and logs are in ${root}, which stays if the soak fails.`);
mkdirSync(temp);
writeEvals(root, ATTEMPTS);
// Paces the prompts, so that they last as long as the sandboxes.
writeFileSync(operator, "[upstreams.anthropic]\nrequests_per_minute = 900");

const provider = await startMockProvider((call) => sleep(100, answer(call)));
const [postgres, s3] = [await startPostgres({ isDurable: true }), await startS3()];
const ports = [await freePort(), await freePort()];
const urls = ports.map((port) => `http://127.0.0.1:${port}`);
const token = randomBytes(32).toString("hex");
const env = {
  ...process.env,
  ...provider.env,
  TMPDIR: temp,
  EVALFARM_TOKEN: token,
  EVALFARM_REDIS_URL: redis,
};

const processOf = (name: string, command: string[], more = {}): FarmProcess =>
  new FarmProcess(name, command, { ...env, ...more }, join(root, `${name}.log`));
const storage = ["--store", await postgres.createDatabase(), "--blobs", s3.url];
const coordinators = ports.map((port) =>
  processOf("coordinator", [COMMAND, "coordinator", ...storage, "--port", `${port}`], s3.env),
);
const workers = [urls, urls.toReversed()].map((farm) =>
  processOf(
    "worker",
    [
      COMMAND,
      "worker",
      "--farm",
      farm.join(),
      "--driver",
      "bubblewrap",
      "--allow-host-image",
      "--concurrency",
      "3",
    ],
    { EVALFARM_OPERATOR_CONFIG: operator },
  ),
);
const processes = [
  processOf("Redis", ["redis-server", "--port", "0", "--unixsocket", redis, "--save", ""]),
  ...coordinators,
  ...workers,
];
const servers: Victim[] = [
  { ...postgres, name: "Postgres" },
  { ...s3, name: "S3", signal: (signal) => (signal === "SIGSTOP" ? s3.pause() : s3.resume()) },
];
const clients = urls.map((address) => new FarmClient({ address, token, retryForMs: 0 }));
const takeovers: number[] = [];

/** A climb that recommends no merge exits with 1. */
function evalfarm(...args: string[]): Promise<string> {
  return new Promise((resolve, reject) =>
    execFile(COMMAND, args, { env, maxBuffer: Infinity }, (error, stdout) =>
      error && error.code !== 1 ? reject(error) : resolve(stdout.trim()),
    ),
  );
}

/** The two sweeps, from any coordinator that answers in time. */
async function sweeps(asked = clients): Promise<ListedRun[]> {
  const listed = Promise.any(asked.map((client) => client.runs({ command: "sweep" }))).catch(() => []);
  const runs = await Promise.race([listed, sleep(2000, [])]);
  const stopped = runs.find(({ status }) => status !== "running" && status !== "complete");
  ok(!stopped, `The run ${stopped?.id} is ${stopped?.status}`);
  return runs;
}

async function attemptsDone(): Promise<number> {
  return sum(await sweeps(), ({ status, progress }) =>
    status === "complete" ? ATTEMPTS / 2 : (progress?.done ?? 0),
  );
}

/** Keeps the coordinator that leads the runs down, until the other has made new attempts of both sweeps. */
async function timeTakeover(leader: number, fault: "kill" | "pause"): Promise<void> {
  const others = clients.toSpliced(leader, 1);
  async function untilProgress(holds: (progress: Progress, id: string) => boolean): Promise<ListedRun[]> {
    for (; ; await sleep(200)) {
      const runs = await sweeps(others);
      ok(
        runs.every(({ status }) => status === "running"),
        "A sweep ended before the faults began",
      );
      if (runs.length > 0 && runs.every(({ id, progress }) => progress && holds(progress, id))) return runs;
    }
  }
  const before = await untilProgress(({ done }) => done > 0);
  const start = performance.now();
  await inflict(victimOf(coordinators[leader] as FarmProcess), fault, async () => {
    // A new leader counts the stored attempts as reused. The margin is for the jobs that were running at the fault.
    const reusedBefore = (id: string): number => before.find((run) => run.id === id)?.progress?.reused ?? 0;
    await untilProgress(({ done, reused }, id) => reused > reusedBefore(id) && done > reused + 10);
    const seconds = (performance.now() - start) / 1000;
    console.log(`After a ${fault} of their leader, both sweeps went on in ${seconds.toFixed(1)} s.`);
    takeovers.push(seconds);
  });
}

try {
  for (const each of processes) await each.start();
  const ids = new Map<string, string>();
  for (const [name, command] of Object.entries(EVALS)) {
    ids.set(name, await evalfarm(command, join(root, name, "eval.toml"), "--detach", "--farm", urls.join()));
  }
  await timeTakeover(0, "kill");
  await timeTakeover(1, "pause");

  const random = new Random(SEED);
  const faults = new RandomFaults([...processes.map(victimOf), ...servers], random);
  const moments = Array.from({ length: FAULTS }, () => (0.1 + 0.8 * random.uniform()) * ATTEMPTS);
  for (const moment of moments.toSorted((a, b) => a - b)) {
    let done;
    while ((done = await attemptsDone()) < moment) await sleep(200);
    ok(done < ATTEMPTS, `The sweeps ended after only ${faults.done.length} faults`);
    await faults.next();
  }
  await faults.recovered();
  for (const [name, id] of ids) {
    await evalfarm("runs", "watch", id, "--farm", urls.join());
    await evalfarm("runs", "fetch", id, "--farm", urls.join(), "--output", join(root, `${name}-disturbed`));
  }
  console.log(checkSpend(join(root, "prompts-disturbed"), provider.billed));
  await sleep(REAPED_MS);
  for (const worker of workers) await worker.stop("SIGTERM");
  deepStrictEqual(sandboxesIn(temp), []);

  const rows = await Promise.all(
    Object.entries(EVALS).map(async ([name, command]) => {
      const calm = join(root, `${name}-calm`);
      await evalfarm(
        command,
        join(root, name, "eval.toml"),
        "--output",
        calm,
        "--driver",
        "bubblewrap",
        "--concurrency",
        "16",
      );
      const outcome = outcomeOf(join(root, `${name}-disturbed`));
      deepStrictEqual(outcome, outcomeOf(calm));
      return `${outcome.rows.length} of the ${name}`;
    }),
  );
  const tally = Array.from(
    groupBy(faults.done.toSorted(), (fault) => fault),
    ([fault, all]) => `${fault} ${all.length}`,
  );
  console.log(`Seed ${SEED}: ${faults.done.length} faults (${tally.join(", ")}).`);
  console.log(
    `The verdicts and the rows (${rows.join(", ")}) equal undisturbed local runs', and no sandbox is left.`,
  );
  ok(Math.max(...takeovers) <= MAX_TAKEOVER_SECONDS, "A takeover was too slow");
} finally {
  for (const each of processes.toReversed()) await each.stop("SIGKILL");
  await Promise.all([
    ...clients.map((client) => client.close()),
    provider.close(),
    postgres.close(),
    s3.stop(),
  ]);
}
rmSync(root, { recursive: true });
