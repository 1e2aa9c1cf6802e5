import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { readResult } from "../../apps/library/src/results.ts";
import { medians, secondsOf, tableOf } from "../targets/figure.ts";
import { TASKS, run, runEvalfarm, runHarbor } from "./tools.ts";

const TASK = join(TASKS, "write-file");
const LOOP_IMAGE = "evalfarm-bench-loop";

/** Arguments: the image, and the task's folder. Prints the reward. */
const DOCKER_TRIAL = `set -e
id=$(docker run --detach --network none "$1" sleep infinity)
trap 'docker rm --force $id >/dev/null' EXIT
docker cp --quiet "$2/solution" $id:/solution
docker exec $id bash /solution/solve.sh
docker cp --quiet "$2/tests" $id:/tests
docker exec $id bash -c 'mkdir -p /logs/verifier; bash /tests/test.sh; cat /logs/verifier/reward.txt'`;

/** Each of these runs some trials, and returns how many passed. */
type Runner = (trials: number) => Promise<() => Promise<number>>;

function toolRunner(tool: typeof runHarbor, folder: string, flags: (trials: string) => string[]): Runner {
  return async (trials) => {
    const name = `speed-${randomUUID()}`;
    const output = await tool({ folder, name, tasks: TASK, agent: "oracle", flags: flags(String(trials)) });
    return async () => {
      const { attempts } = await readResult(output);
      return [...attempts.values()].flat().filter(({ status }) => status === "passed").length;
    };
  };
}

function loopRunner(concurrency: number): Runner {
  return async (trials) => {
    const loop = `seq ${trials} | xargs -P ${concurrency} -I {} bash -c "$@"`;
    const printed = await run("bash", ["-c", loop, "loop", DOCKER_TRIAL, "trial", LOOP_IMAGE, TASK]);
    return () => Promise.resolve(printed.split("\n").filter((line) => line === "1").length);
  };
}

/** Trials a second, start-up included. */
async function rateOf(runner: Runner, trials: number): Promise<number> {
  let countPasses = (): Promise<number> => Promise.resolve(0);
  const seconds = await secondsOf(async () => (countPasses = await runner(trials)));
  const passes = await countPasses();
  if (passes !== trials) throw new Error(`Only ${passes} of ${trials} trials passed`);
  return trials / seconds;
}

/**
 * Prints trials a second on one small task. Every runner gets the same number of trials.
 * @param concurrencies those at which Harbor and the loop are tried.
 */
export async function compareSpeed(folder: string, trials: number, concurrencies: number[]): Promise<void> {
  const harbor = (...flags: string[]): Runner =>
    toolRunner(runHarbor, folder, (count) => ["--n-attempts", count, ...flags]);
  const ours = toolRunner(runEvalfarm, folder, (count) => ["--repeats", count]);
  const runners: Record<string, Runner> = { evalfarm: ours };
  for (const concurrency of concurrencies) {
    runners[`Harbor, ${concurrency} at a time`] = harbor("--n-concurrent", String(concurrency));
    runners[`docker loop, ${concurrency} at a time`] = loopRunner(concurrency);
  }

  // No runner's time includes the first build of its image.
  await run("docker", ["build", "--quiet", "--tag", LOOP_IMAGE, join(TASK, "environment")]);
  for (const runner of [ours, harbor()]) await rateOf(runner, 1);
  const rates = await medians(
    Object.fromEntries(Object.entries(runners).map(([name, runner]) => [name, () => rateOf(runner, trials)])),
  ).finally(() => run("docker", ["rmi", LOOP_IMAGE]));

  const fastest = (prefix: string): string =>
    Object.keys(rates)
      .filter((name) => name.startsWith(prefix))
      .reduce((best, name) => ((rates[name] ?? 0) > (rates[best] ?? 0) ? name : best));
  const rows = [
    { name: fastest("Harbor"), target: { least: 8 } },
    { name: fastest("docker"), target: null },
  ];
  const figures = rows.map(({ name, target }) => ({
    measure: `${trials} trials, against ${name} (its best)`,
    unit: "/s",
    ours: rates["evalfarm"] ?? 0,
    baseline: rates[name] ?? 0,
    target,
  }));
  console.log(tableOf(figures));
}
