import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { evalfarm, launch } from "../support/cli.ts";
import { evalFolder, shellEval } from "../support/eval-folder.ts";
import { mockProvider, modelEval, withProvider } from "../support/provider.ts";
import {
  FARM_ENV,
  HOST_WORKER,
  numbers,
  ready,
  sharedFarm,
  startRedis,
  until,
} from "../support/shared-farm.ts";

async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

async function startPrometheus(targets: string[]) {
  const scrape_configs = [{ job_name: "farm", scrape_interval: "500ms", static_configs: [{ targets }] }];
  const { root } = evalFolder({ "prometheus.yml": JSON.stringify({ scrape_configs }) });
  const address = `127.0.0.1:${await freePort()}`;
  const flags = [
    "--config.file=prometheus.yml",
    "--storage.tsdb.path=data",
    `--web.listen-address=${address}`,
  ];
  const server = spawn("prometheus", flags, { cwd: root, stdio: "ignore" });
  onTestFinished(() => (server.kill("SIGKILL"), once(server, "exit")));
  return async (query: string) => {
    const { data } = JSON.parse(
      await (await fetch(`http://${address}/api/v1/query?query=${encodeURIComponent(query)}`)).text(),
    );
    return Number(data.result[0]?.value[1]);
  };
}

test("Prometheus scrapes a live farm, its counters equal the run's rows, and promtool accepts them", async () => {
  const provider = await mockProvider();
  const app =
    "word = ask(sys.stdin.read())\nif word == 'word1': sys.exit(1)\nprint(word.replace('word2', 'wrong'))";
  const folder = modelEval(7, "", app);
  const farm = await sharedFarm(withProvider(folder, provider).env);
  const worker = `127.0.0.1:${(await ready(farm.startWorker([...HOST_WORKER, "--metrics-port", "0"]))).metrics_port}`;
  const targets = [new URL(farm.url).host, worker];
  const query = await startPrometheus(targets);
  await farm.sweep(folder).ended;

  const rows = folder.rows();
  const calls = folder.rows("out/calls.jsonl");
  const total = (name: string) => calls.reduce((sum, call) => sum + call[name], 0);
  expect(new Set(rows.map(({ status }) => status))).toEqual(new Set(["passed", "failed", "crashed"]));
  const expected = {
    ...Object.fromEntries(
      ["passed", "failed", "crashed", "error"].map((status) => [
        `attempts_total{status="${status}"}`,
        rows.filter((row) => row.status === status).length,
      ]),
    ),
    model_calls_total: calls.length,
    model_tokens_total: total("tokens"),
    model_cost_usd_total: expect.closeTo(total("cost_usd"), 9),
    'queue_wait_seconds_count{kind="run"}': 7,
    'runs_ended_total{status="complete"}': 1,
    sandbox_start_seconds_count: 7,
    sandbox_run_seconds_count: 7,
    'worker_jobs_total{kind="run",outcome="finished"}': 7,
    queue_depth: 0,
    'workers{state="ready"}': 1,
  };
  await until(async () => {
    const found = await Promise.all(
      Object.keys(expected).map(async (series) => [series, await query(`sum(evalfarm_${series})`)]),
    );
    expect(Object.fromEntries(found)).toEqual(expected);
  });

  for (const target of targets) {
    const input = await (await fetch(`http://${target}/metrics`)).text();
    expect(input).not.toMatch(/[\da-f]{8}-[\da-f]{4}-/);
    expect(spawnSync("promtool", ["check", "metrics"], { input, encoding: "utf8" })).toMatchObject({
      status: 0,
      stderr: "",
    });
  }
  const statuses = (path: string) =>
    Promise.all(targets.map(async (target) => (await fetch(`http://${target}${path}`)).status));
  expect(await statuses("/readyz")).toEqual([200, 200]);
  await farm.redisServer.kill();
  await until(async () => expect(await statuses("/readyz")).toEqual([503, 503]));
  expect(await statuses("/healthz")).toEqual([200, 200]);
});

test("Redis takes a password and TLS, and neither a wrong password nor an unknown certificate is accepted", async () => {
  const home = evalFolder();
  const [key, certificate, port] = [home.path("key.pem"), home.path("certificate.pem"), await freePort()];
  const making =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...making.split(" "), "-keyout", key, "-out", certificate], { stdio: "ignore" });
  const tls = [
    "--bind",
    "127.0.0.1",
    "--tls-port",
    `${port}`,
    "--tls-cert-file",
    certificate,
    "--tls-key-file",
    key,
    "--tls-auth-clients",
    "no",
  ];
  await startRedis(home.path("redis.sock"), ...tls, "--requirepass", "pass/word");
  const env = {
    ...FARM_ENV,
    NODE_EXTRA_CA_CERTS: certificate,
    EVALFARM_REDIS_URL: `rediss://:pass%2Fword@127.0.0.1:${port}`,
  };
  const coordinator = ["coordinator", "--store", home.path("store"), "--port", "0"];

  const wrong = await evalfarm(coordinator, {
    env: { ...env, EVALFARM_REDIS_URL: `rediss://:guess@127.0.0.1:${port}` },
  });
  expect(wrong).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/^(?![^]*guess)[^]*Cannot connect to Redis \(WRONGPASS/),
  });
  const unencoded = await evalfarm(coordinator, {
    env: { ...env, EVALFARM_REDIS_URL: `rediss://:pass/word@127.0.0.1:${port}` },
  });
  expect(unencoded).toMatchObject({ code: 2, stderr: expect.stringContaining("Percent-encode") });
  const untrusted = await evalfarm(coordinator, { env: { ...env, NODE_EXTRA_CA_CERTS: undefined } });
  expect(untrusted).toMatchObject({ code: 2, stderr: expect.stringContaining("self-signed") });

  const { address } = await ready(launch(coordinator, { env }));
  await ready(launch(["worker", "--farm", address, ...HOST_WORKER], { env }));
  const folder = shellEval("cat", numbers(2));
  expect(
    (await evalfarm(["sweep", "eval.toml", "--output", "out", "--farm", address], { cwd: folder.root, env }))
      .code,
  ).toBe(0);
});
