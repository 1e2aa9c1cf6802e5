import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { openStore } from "../../apps/coordinator/src/store/store.ts";
import { evalfarm } from "../support/cli.ts";
import { SIX_LINES, triageExample } from "../support/climbs.ts";
import { evalFolder } from "../support/eval-folder.ts";
import { type Postgres, startPostgres } from "../support/postgres.ts";
import { billOf, mockProvider, modelEval, withProvider } from "../support/provider.ts";
import {
  ADMIN_TOKEN,
  HOST_WORKER,
  type Running,
  appsOf,
  delivered,
  expectEachPassedOnce,
  gatedEval,
  logOf,
  ready,
  sharedFarm,
  until,
  untilRunning,
} from "../support/shared-farm.ts";

let postgres: Postgres;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres.close());

async function twoCoordinators(env: Record<string, string> = {}, ...flags: string[]) {
  const [store, blobs] = [await postgres.createDatabase(), evalFolder().root];
  const farm = await sharedFarm(env, { store, coordinatorFlags: ["--blobs", blobs, ...flags] });
  const second = await farm.addCoordinator();
  return { farm, second, store, blobs, both: `${farm.url},${second.url}` };
}

const count = (running: Running, message: string) =>
  logOf(running).filter(({ msg }) => msg === message).length;

test("a paused leader's run goes on at the other coordinator, in the same sandboxes, and the first writes nothing when it wakes", async () => {
  const { farm, second, store: url, blobs, both } = await twoCoordinators();
  const folder = gatedEval(8, 3);
  await farm.addWorker(...folder.workerFlags, "--farm", both);
  const sweep = farm.start(folder, ["sweep", "eval.toml", "--output", "out", "--farm", both]);
  await until(async () => {
    const { stdout } = await farm.command(folder, ["runs", "list", "--json", "--farm", second.url]);
    expect(JSON.parse(stdout).runs[0].progress).toMatchObject({ done: 3, total: 8 });
  });
  await untilRunning(folder, 2);
  const apps = appsOf(folder);

  farm.coordinator.signalGroup("SIGSTOP");
  await until(() => expect(count(second.running, "run started")).toBe(1));
  expect(appsOf(folder)).toEqual(apps);
  folder.open();
  expect(await sweep.ended).toMatchObject({ code: 0 });
  expectEachPassedOnce(folder, 8);

  const store = await openStore(url, "guest", { blobs });
  onTestFinished(() => store.close());
  const contents = () =>
    Promise.all(
      ["runs", "run_documents", "results", "attempts"].map((table) =>
        store.db.rows({ text: `SELECT * FROM ${table}` }),
      ),
    );
  const before = await contents();
  farm.coordinator.signalGroup("SIGCONT");
  await until(() => expect(count(farm.coordinator, "coordinator ready")).toBe(2));
  expect(await contents()).toEqual(before);
  expect((await farm.api("/runs")).runs).toMatchObject([{ status: "complete" }]);
});

test("any coordinator cancels, resumes and deletes a run, and one that stops hands its runs over", async () => {
  const { farm, second, both } = await twoCoordinators();
  const folder = gatedEval(4, 2);
  await farm.addWorker(...folder.workerFlags, "--farm", both.split(",").toReversed().join());
  const id = await farm.detach(folder);
  const atSecond = (...args: string[]) => farm.command(folder, ["runs", ...args, "--farm", second.url]);
  await untilRunning(folder, 2);
  expect((await atSecond("delete", id)).stderr).toContain("still running");
  await atSecond("cancel", id);
  await untilRunning(folder, 0);
  await atSecond("resume", id, "--detach");
  await untilRunning(folder, 2);
  expect([count(farm.coordinator, "run started"), count(second.running, "run started")]).toEqual([2, 0]);

  farm.coordinator.signalGroup("SIGTERM");
  await farm.coordinator.ended;
  folder.open();
  expect(await atSecond("watch", id)).toMatchObject({ code: 0 });
  expect(count(second.running, "coordinator lost")).toBe(0);
  expect(await atSecond("delete", id)).toMatchObject({ code: 0 });
});

test("over TLS, a budget and an upstream's limit hold for workers at different coordinators", async () => {
  let [open, peak] = [0, 0];
  const provider = await mockProvider(async () => {
    peak = Math.max(peak, ++open);
    await sleep(300);
    open -= 1;
    return {};
  });
  const folder = modelEval(16, "budget_usd = 1", undefined, "concurrency = 2");
  // The certificate is for the name that clients use, and not for the address that the coordinators use.
  const making =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=farm -addext subjectAltName=DNS:localhost";
  const [cert, key] = [folder.path("cert.pem"), folder.path("key.pem")];
  execFileSync("openssl", [...making.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const { env } = withProvider(folder, provider, { NODE_EXTRA_CA_CERTS: cert });
  const { farm, both } = await twoCoordinators(env, "--tls-cert", cert, "--tls-key", key);
  const urls = both.replaceAll("127.0.0.1", "localhost").split(",");
  const workers = urls.map((url) => farm.startWorker([...HOST_WORKER, "--farm", url]));
  await Promise.all(workers.map(ready));

  const sweep = (more: object) =>
    evalfarm(["sweep", "eval.toml", "--output", "out", "--farm", urls[1]!], {
      cwd: folder.root,
      env: { EVALFARM_TOKEN: ADMIN_TOKEN, ...more },
    });
  expect((await sweep({})).stderr).toContain("NODE_EXTRA_CA_CERTS");
  expect((await sweep({ NODE_EXTRA_CA_CERTS: cert })).stderr).toContain(
    "it has spent $1.0000 of budget_usd = 1",
  );
  expect([peak, provider.billed.length]).toEqual([2, 10]);
  expect(folder.json("out/summary.json").spend.cost_usd).toBeCloseTo(billOf(provider));
  expect(workers.map((worker) => delivered(worker).length > 0)).toEqual([true, true]);
});

test("a climb's thread reads and writes Postgres through its coordinator", async () => {
  const store = await postgres.createDatabase();
  const farm = await sharedFarm({}, { store, coordinatorFlags: ["--blobs", evalFolder().root] });
  await farm.addWorker(...HOST_WORKER);
  const folder = triageExample();
  const id = await farm.detach(folder, "hillclimb-run");

  expect(await farm.command(folder, ["runs", "watch", id])).toMatchObject({ code: 0, stdout: SIX_LINES });
});
