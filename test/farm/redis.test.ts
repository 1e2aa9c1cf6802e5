import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { pino } from "pino";
import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../bench/free-port.ts";
import { connectRedis } from "../../packages/queue/src/index.ts";
import { launch } from "../support/cli.ts";
import { evalFolder } from "../support/eval-folder.ts";
import {
  FARM_ENV,
  appsOf,
  delivered,
  expectEachPassedOnce,
  gatedEval,
  ready,
  until,
  untilRunning,
} from "../support/shared-farm.ts";

/** Starts a server on loopback from these lines of config, in which PORT stands for a free port. */
async function startServer(config: string, ...flags: string[]) {
  const port = await freePort();
  const { root } = evalFolder({ "redis.conf": `bind 127.0.0.1\n${config.replace("PORT", `${port}`)}\n` });
  const server = spawn("redis-server", ["./redis.conf", ...flags], { cwd: root });
  const ended = once(server, "exit");
  const kill = () => (server.kill("SIGKILL"), ended);
  onTestFinished(kill);
  let log = "";
  server.stdout.on("data", (chunk) => (log += chunk));
  const logs = (pattern: RegExp) => until(() => expect(log).toMatch(pattern));
  await logs(/Ready to accept|Sentinel ID/);
  return { port, kill, logs };
}

test("a Redis that would hang a farm or lose its jobs is refused with the reason", async () => {
  const refusalOf = (address: string) =>
    connectRedis(address, pino({ level: "silent" })).then(
      (redis) => redis.disconnect(),
      (error) => error.message,
    );
  const urlOf = async (config: string, ...flags: string[]) =>
    `redis://127.0.0.1:${(await startServer(`port PORT\n${config}`, ...flags)).port}`;
  const master = await urlOf("maxmemory-policy allkeys-lru");
  const sentinel = await urlOf("", "--sentinel");

  expect(await refusalOf(master)).toBeUndefined();
  expect(await refusalOf(await urlOf(`replicaof 127.0.0.1 ${new URL(master).port}`))).toContain(
    "is a replica",
  );
  expect(await refusalOf(await urlOf(`cluster-enabled yes\ncluster-port ${await freePort()}`))).toContain(
    "part of a cluster",
  );
  expect(await refusalOf(await urlOf("maxmemory 100mb\nmaxmemory-policy allkeys-lru"))).toContain(
    "noeviction",
  );
  expect(await refusalOf(sentinel)).toContain("is a sentinel");
  const throughSentinel = sentinel.replace("redis:", "redis+sentinel:");
  expect(await refusalOf(throughSentinel)).toContain("HOST:PORT/MASTER");
  expect(await refusalOf(`${throughSentinel}/unknown`)).toContain("Cannot connect to Redis");
});

test("through Sentinel, with TLS and passwords, a run outlasts a failover and runs nothing twice", async () => {
  const home = evalFolder();
  const [key, certificate] = [home.path("key.pem"), home.path("certificate.pem")];
  const making =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=redis -addext subjectAltName=IP:127.0.0.1";
  execFileSync("openssl", [...making.split(" "), "-keyout", key, "-out", certificate], { stdio: "ignore" });
  const tls = `port 0\ntls-port PORT\ntls-cert-file ${certificate}\ntls-key-file ${key}\ntls-ca-cert-file ${certificate}
    tls-auth-clients no\ntls-replication yes`;
  const data = `${tls}\nrequirepass pass/word\nmasterauth pass/word\nrepl-diskless-sync-delay 0`;
  const master = await startServer(data);
  const replica = await startServer(`${data}\nreplicaof 127.0.0.1 ${master.port}`);
  await replica.logs(/Finished with success/);
  const watching = `sentinel monitor farm 127.0.0.1 ${master.port} 1\nsentinel auth-pass farm pass/word
    sentinel down-after-milliseconds farm 3000\nsentinel failover-timeout farm 10000`;
  const sentinel = await startServer(`${tls}\nrequirepass other\n${watching}`, "--sentinel");
  await sentinel.logs(/\+slave/);
  const EVALFARM_REDIS_URL = `rediss+sentinel://:pass%2Fword@127.0.0.1:${sentinel.port}/farm?sentinel_password=other`;
  const env = { ...FARM_ENV, NODE_EXTRA_CA_CERTS: certificate, EVALFARM_REDIS_URL };

  const folder = gatedEval(8);
  const { address } = await ready(
    launch(["coordinator", "--store", home.path("store"), "--port", "0"], { env }),
  );
  const worker = launch(["worker", "--farm", address, "--concurrency", "2", ...folder.workerFlags], { env });
  const running = launch(["sweep", "eval.toml", "--output", "out", "--farm", address], {
    cwd: folder.root,
    env,
  });
  await untilRunning(folder, 2);
  const underWay = appsOf(folder);
  await master.kill();
  await sentinel.logs(/\+switch-master/);
  expect(appsOf(folder)).toEqual(underWay);
  folder.open();

  expect((await running.ended).code).toBe(0);
  expectEachPassedOnce(folder, 8);
  await until(() => expect(delivered(worker).map(({ accepted }) => accepted)).toEqual(Array(8).fill(true)));
});
