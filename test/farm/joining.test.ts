import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { NOTHING_LEFT } from "../support/cli.ts";
import { shellEval } from "../support/eval-folder.ts";
import {
  HOST_WORKER,
  type Running,
  logOf,
  numbers,
  ready,
  sharedFarm,
  until,
} from "../support/shared-farm.ts";

const waitsOf = (worker: Running) => logOf(worker).filter(({ msg }) => msg === "waiting for the coordinator");
const untilWaiting = (worker: Running) => until(() => expect(waitsOf(worker)).toHaveLength(1));
const WRONG_TOKEN = { env: { EVALFARM_TOKEN: "a-token-that-nobody-made" } };

test("a worker waits for a coordinator that starts later, and stops on SIGTERM while it waits", async () => {
  const farm = await sharedFarm();
  farm.coordinator.signalGroup("SIGTERM");
  await farm.coordinator.ended;
  const [early, stopped] = [farm.startWorker(HOST_WORKER), farm.startWorker(HOST_WORKER)];
  const stranger = farm.startWorker(HOST_WORKER, WRONG_TOKEN);
  await Promise.all([early, stopped, stranger].map(untilWaiting));
  expect(waitsOf(early)[0].reason).toContain(`Cannot reach the farm at ${farm.url}`);
  stopped.signalGroup("SIGTERM");
  expect([(await stopped.ended).code, stopped.leftovers()]).toEqual([0, NOTHING_LEFT]);

  await farm.startCoordinatorAgain();
  await ready(early);
  expect(await stranger.ended).toMatchObject({ code: 2, stderr: expect.stringMatching(/evalfarm: .*token/) });
  expect((await farm.sweep(shellEval("cat", numbers(1))).ended).code).toBe(0);
});

test("a worker waits behind a proxy that has no coordinator yet, but exits on an error that waiting cannot fix", async () => {
  const farm = await sharedFarm();
  const proxy = createServer(({ url }, reply) => reply.writeHead(url!.startsWith("/v1") ? 502 : 404).end());
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => proxy.close().closeAllConnections());
  const host = `127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const workerAt = (url: string, options = {}) => farm.startWorker([...HOST_WORKER, "--farm", url], options);

  await untilWaiting(workerAt(`http://${host}`));
  for (const [worker, says] of [
    [workerAt(farm.url, WRONG_TOKEN), "token"],
    [workerAt(host), "is not a farm's address"],
    [workerAt(`http://${host}/elsewhere`), "answered 404"],
    [workerAt(`https://${host}`), "serves https://"],
  ] as const) {
    expect(await worker.ended).toMatchObject({ code: 2, stderr: expect.stringContaining(says) });
    expect(waitsOf(worker)).toEqual([]);
  }
});

test("a run with no worker keeps reporting why it is waiting", async () => {
  const farm = await sharedFarm();
  const running = farm.sweep(shellEval("cat", numbers(1)));
  await until(() => expect(running.printed.stderr).toMatch(/^waiting \(\d+s\): No worker is connected/m));
  await farm.addWorker(...HOST_WORKER);
  expect((await running.ended).code).toBe(0);
});
