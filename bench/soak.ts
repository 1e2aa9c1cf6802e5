import { deepStrictEqual } from "node:assert";
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { FarmClient } from "@evalfarm/client";
import { groupBy } from "@evalfarm/util";
import { Random } from "./simulation/random.ts";
import { freePort } from "./free-port.ts";
import { FarmProcess } from "./farm-process.ts";

const [SEED = 1, CASES = 500, KILLS = 50] = process.argv.slice(2).map(Number);
const REPEATS = 5;
const ATTEMPTS = CASES * REPEATS * 2;
const COMMAND = "apps/cli/bin/evalfarm.js";
/** Long enough for a reaper to run once. */
const REAPED_MS = 12_000;

/** The app's answers depend only on the attempt's seed, so a run without faults must give identical results. */
const APP = 'read -r n; if [ $((EVALFARM_SEED % 100)) -lt "$1" ]; then echo "$n"; else echo wrong; fi';

const run = promisify(execFile);
const root = mkdtempSync(join(tmpdir(), "evalfarm-soak-"));
const [config, redis, temp] = [join(root, "eval.toml"), join(root, "redis.sock"), join(root, "tmp")];
for (const folder of [join(root, "workspace"), temp]) mkdirSync(folder);
writeFileSync(join(root, "workspace/app.sh"), APP);
writeFileSync(
  join(root, "cases.csv"),
  ["input,expected", ...Array.from({ length: CASES }, (_, n) => `${n},${n}`)].join("\n"),
);
writeFileSync(
  config,
  `workspace = "workspace"\ncases = "cases.csv"\nrun = ["sh", "app.sh", "{skill}"]\nrepeats = ${REPEATS}\n[matrix]\nskill = [60, 65]`,
);

function outcomeOf(folder: string): object {
  const read = (name: string): string => readFileSync(join(root, folder, name), "utf8");
  const { status, variants, comparisons } = JSON.parse(read("summary.json")) as Record<string, unknown>;
  const rows = read("attempts.jsonl")
    .replace(/"(?:duration_ms|offset|bytes)":\d+/g, "")
    .trim()
    .split("\n");
  return { status, variants, comparisons, count: rows.length, rows };
}

function sandboxesLeft(): string[] {
  const isSandbox = (pid: string): boolean => {
    try {
      return readFileSync(`/proc/${pid}/cmdline`, "utf8").includes(temp);
    } catch {
      return false;
    }
  };
  return [
    ...readdirSync("/proc").filter(isSandbox),
    ...readdirSync(temp).filter((name) => name.includes("sandboxes")),
  ];
}

const port = String(await freePort());
const farm = { address: `http://127.0.0.1:${port}`, token: randomBytes(32).toString("hex") };
const env = {
  ...process.env,
  TMPDIR: temp,
  EVALFARM_URL: farm.address,
  EVALFARM_TOKEN: farm.token,
  EVALFARM_REDIS_URL: redis,
};
const workers = ["one", "two"].map(
  () =>
    new FarmProcess(
      "worker",
      [COMMAND, "worker", "--driver", "bubblewrap", "--allow-host-image", "--concurrency", "2"],
      env,
    ),
);
const processes = [
  new FarmProcess("Redis", ["redis-server", "--port", "0", "--unixsocket", redis, "--save", ""], env),
  new FarmProcess(
    "coordinator",
    [COMMAND, "coordinator", "--store", join(root, "store"), "--port", port],
    env,
  ),
  ...workers,
];
const client = new FarmClient({ ...farm, retryForMs: 60_000 });
const killed: string[] = [];

try {
  for (const child of processes) await child.start();
  const disturbed = run(COMMAND, ["sweep", config, "--output", join(root, "disturbed")], { env });
  const random = new Random(SEED);
  const moments = Array.from({ length: KILLS }, () => 0.95 * ATTEMPTS * random.uniform()).sort(
    (a, b) => a - b,
  );
  for (const moment of moments) {
    for (let done = 0; done <= moment; await sleep(100)) {
      const [listed] = await client.runs({});
      if (listed && listed.status !== "running") {
        throw new Error(`The run was ${listed.status} after ${killed.length} kills`);
      }
      done = listed?.progress?.done ?? 0;
    }
    const victim = processes[Math.floor(random.uniform() * processes.length)];
    await victim?.stop("SIGKILL");
    await victim?.start();
    killed.push(victim?.name ?? "");
  }
  await disturbed;
  await sleep(REAPED_MS);
  for (const worker of workers) await worker.stop("SIGTERM");
  deepStrictEqual(sandboxesLeft(), []);

  await run(COMMAND, [
    "sweep",
    config,
    "--output",
    join(root, "calm"),
    "--driver",
    "bubblewrap",
    "--concurrency",
    "4",
  ]);
  deepStrictEqual(outcomeOf("disturbed"), { ...outcomeOf("calm"), count: ATTEMPTS });
  const tally = [...groupBy(killed, (name) => name)]
    .map(([name, kills]) => `${name} ${kills.length}`)
    .join(", ");
  console.log(`Seed ${SEED}: ${ATTEMPTS} attempts, ${killed.length} kills (${tally}).`);
  console.log("Every row and the comparison equal an undisturbed local run's, and no sandbox is left.");
} finally {
  await client.close();
  for (const child of processes.toReversed()) await child.stop("SIGINT");
}
rmSync(root, { recursive: true });
