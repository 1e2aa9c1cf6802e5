import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { evalFolder } from "../support/eval-folder.ts";
import { KEY, mockProvider, modelEval } from "../support/provider.ts";
import { CHECKOUT, NODE_ADDRESS, PATIENTLY, RIG, evalfarm, metric, output, slowEval, sweep } from "./rig.ts";

const PROVIDER_PORT = 8000;
const env = {
  COMPOSE_PROFILES: "",
  WORKERS: "",
  NODE_IMAGE: "stand-in/node",
  PYTHON_IMAGE: "stand-in/python",
  REDIS_IMAGE: "stand-in/redis",
  PROMETHEUS_IMAGE: "stand-in/prometheus",
  POSTGRES_IMAGE: "stand-in/postgres",
  SEAWEEDFS_IMAGE: "stand-in/seaweedfs",
  ENGINE_SOCKET: join(RIG, "docker.sock"),
  ANTHROPIC_API_KEY: KEY,
  ANTHROPIC_BASE_URL: `http://${NODE_ADDRESS}:${PROVIDER_PORT}`,
};
const farm = { url: "http://127.0.0.1:7400", token: "" };

/** Without a developer's `.env` or override file. */
const COMPOSE_FLAGS = ["--file", "compose.yaml", "--env-file", "/dev/null"];
const compose = (...args: string[]) => output("docker-compose", [...COMPOSE_FLAGS, ...args], { env });
const inCoordinator = (command: string) => compose("exec", "-T", "coordinator", ...command.split(" "));
const secrets = async () =>
  (await inCoordinator("cat /secrets/redis/password /secrets/worker/token")).split("\n");

async function prometheus(path: string) {
  const reply = JSON.parse(await (await fetch(`http://127.0.0.1:9090/api/v1/${path}`)).text());
  if (reply.status !== "success") throw new Error(`${decodeURIComponent(path)}: ${reply.error}`);
  return reply.data;
}

async function query(expression: string) {
  const { result } = await prometheus(`query?query=${encodeURIComponent(expression)}`);
  return result.map(({ value }: { value: [number, string] }) => Number(value[1]));
}

const up = () =>
  compose("up", "--detach", "--wait").catch(async (error) => {
    throw new Error(`${error.message}\n${await compose("logs", "--tail", "20")}`);
  });

beforeAll(async () => {
  await up();
  farm.token = await inCoordinator("evalfarm token create --store /data/store --name ada --role admin");
  return () => compose("down", "--volumes", "--timeout", "0");
}, 400_000);

it("two workers share the quickstart's sweep, and Prometheus counts its attempts", async () => {
  const folder = evalFolder();
  cpSync(join(CHECKOUT, "examples/quickstart"), folder.root, { recursive: true });
  const statuses = await sweep(farm, folder, "sweep.toml", "--repeats", "1");
  expect(statuses).toHaveLength(24);
  expect(new Set(statuses)).toEqual(new Set(["passed", "failed"]));

  await expect.poll(() => query("sum(evalfarm_attempts_total)"), PATIENTLY).toEqual([24]);
  const finished = 'sum by (instance) (evalfarm_worker_jobs_total{outcome="finished"})';
  await expect.poll(() => query(`count(${finished} > 0)`), PATIENTLY).toEqual([2]);
});

it("a worker that is scaled away first finishes its jobs, model calls and all", async () => {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  // One try fails, so that the dashboard's test finds both outcomes among the metrics.
  // The first attempt must end before the others start.
  const provider = await mockProvider(
    ({ index }) => [{ status: 503 }, {}][index] ?? released.then(() => ({})),
  );
  const forwarder = createServer((client) =>
    pipeline(client, connect(Number(new URL(provider.url).port), "127.0.0.1"), client, () => {}),
  );
  await once(forwarder.listen(PROVIDER_PORT, NODE_ADDRESS), "listening");
  onTestFinished(() => void forwarder.close());
  const before = await secrets();

  // More jobs than one worker has slots for.
  const sweeping = sweep(farm, modelEval(6, "", 'print(ask(sys.stdin.read(), "claude-sonnet-5-5"))'));
  await expect.poll(() => provider.calls.length, PATIENTLY).toBe(7);
  env.WORKERS = "1";
  const scaling = compose("up", "--detach");
  await expect.poll(() => metric(farm.url, 'evalfarm_workers{state="draining"}'), PATIENTLY).toBe(1);
  release();

  expect(await sweeping).toEqual(Array(6).fill("passed"));
  expect(await metric(farm.url, "evalfarm_job_retries_total")).toBe(0);
  await scaling;
  expect(await secrets()).toEqual(before);
  await expect.poll(() => query('up{job="evalfarm-worker"}'), PATIENTLY).toEqual([1]);
});

it("the dashboard and the alerts ask only for what the farm exports", async () => {
  const { panels } = JSON.parse(readFileSync(join(CHECKOUT, "monitoring/grafana-dashboard.json"), "utf8"));
  const { groups } = await prometheus("rules");
  const expressions: string[] = [
    ...panels.flatMap(({ targets }: { targets: object[] }) => targets),
    ...groups[0].rules,
  ].map((source) => (source.expr ?? source.query).replaceAll(/\$__\w+/g, "5m"));
  for (const expression of expressions) await query(expression);

  const selectors = new Set(
    expressions.flatMap((expression) => expression.match(/evalfarm_\w+(\{.*?\})?/g) ?? []),
  );
  const missing = async () => {
    const found = await Promise.all([...selectors].map(query));
    return [...selectors].filter((_, index) => found[index].length === 0);
  };
  await expect.poll(missing, { ...PATIENTLY, timeout: 30_000 }).toEqual([]);
});

it("nothing answers without a secret, and each secret stays where it is needed", async () => {
  expect(await compose("exec", "-T", "redis", "redis-cli", "ping")).toContain("NOAUTH");
  await expect(sweep({ ...farm, token: "0".repeat(64) }, slowEval(1, 0))).rejects.toThrow(/token/);

  expect(await inCoordinator("env")).not.toContain(KEY);

  const made = await secrets();
  expect(made).toEqual([expect.stringMatching(/^[0-9a-f]{64}$/), expect.stringMatching(/^[0-9a-f]{64}$/)]);
  expect(made[0]).not.toBe(made[1]);
  const settings = await output("docker", [
    "inspect",
    ...(await compose("ps", "--all", "--quiet")).split("\n"),
  ]);
  for (const secret of made) expect(settings).not.toContain(secret);
});

it("`down` leaves no sandbox, and a backup outlives the volumes", async () => {
  const runs = async () => (await evalfarm(farm, ["runs", "list", "--json"])).stdout;
  const before = await runs();
  expect(before).toMatch(/sweep/);
  const backup =
    "evalfarm backup --store /data/store --output /data/backup >&2 && tar -c -C /data/backup . && rm -r /data/backup";
  const archive = join(RIG, "backup.tar");
  const inShell = (script: string) => output("sh", ["-ec", script, "sh", ...COMPOSE_FLAGS], { env });
  await inShell(`docker-compose "$@" exec -T coordinator sh -c '${backup}' >${archive}`);

  await compose("down", "--volumes");
  expect(await output("docker", ["ps", "--all", "--quiet"])).toBe("");
  expect(await output("docker", ["volume", "ls", "--quiet", "--filter", "label=evalfarm.owner"])).toBe("");

  const restore =
    "mkdir /data/backup && tar -x -C /data/backup && evalfarm restore /data/backup --store /data/store && rm -r /data/backup";
  await inShell(
    `docker-compose "$@" run --rm -T --no-deps --entrypoint sh coordinator -c '${restore}' <${archive}`,
  );
  await compose("up", "--detach", "--wait", "coordinator");
  expect(await runs()).toBe(before);
});

it("the `cluster` profile takes the farm's runs and tokens along, and goes on without its first coordinator", async () => {
  const runs = async (from: typeof farm) => (await evalfarm(from, ["runs", "list", "--json"])).stdout;
  const before = await runs(farm);
  await compose("down");
  Object.assign(env, { COMPOSE_PROFILES: "cluster", WORKERS: "1" });
  await up();
  const second = { ...farm, url: "http://127.0.0.1:7401" };
  expect(await runs(second)).toBe(before);

  const create = ". /data/cluster.env && evalfarm token create --name ops --role admin";
  second.token = await compose("exec", "-T", "coordinator", "sh", "-c", create);
  await expect(
    compose("exec", "-T", "coordinator", "evalfarm", "token", "list", "--store", "/data/store"),
  ).rejects.toThrow("contains no store");
  const withoutKey =
    'http.get("http://s3:8333/evalfarm/_store-id", (reply) => console.log(reply.resume().statusCode))';
  expect(await compose("exec", "-T", "worker", "node", "-e", withoutKey)).toContain("403");

  await compose("stop", "coordinator");
  const folder = slowEval(1, 0);
  folder.write("workspace/large", "x".repeat(2 ** 21));
  expect(await sweep(second, folder)).toEqual(["passed"]);
  expect(
    await metric(
      second.url,
      'evalfarm_http_requests_total{route="GET /v1/runs/:run/blobs/:hash",code="307"}',
    ),
  ).toBe(1);
  expect(await compose("logs", "worker")).not.toContain("cannot reach S3");
});
