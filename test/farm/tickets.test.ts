import { randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { WorkerClient } from "../../packages/client/src/index.ts";
import { errorResult } from "../../packages/protocol/src/index.ts";
import {
  HOST_WORKER,
  WORKER_TOKEN,
  delivered,
  gatedEval,
  logOf,
  sharedFarm,
  startRedis,
  until,
  untilRunning,
} from "../support/shared-farm.ts";

test("a worker's token reads, answers and spends only with the ticket of an unfinished job", async () => {
  const farm = await sharedFarm();
  const folder = gatedEval(2);
  const worker = await farm.addWorker(...folder.workerFlags);
  const run = await farm.detach(folder);
  await untilRunning(folder, 2);
  const other = await farm.detach(folder);
  const redis = new Redis(farm.redis);
  const client = new WorkerClient({ address: farm.url, token: WORKER_TOKEN, retryForMs: 0 });
  onTestFinished(() => (redis.disconnect(), client.close()));
  const stored = await Promise.all(
    (await redis.keys("bull:*:j*")).map((key) => redis.hget(key, "data").catch(() => null)),
  );
  const envelopes = stored.flatMap((data) => (data ? JSON.parse(data) : []));
  const [first, second] = [0, 1].map((item) => {
    const { ticket, job } = envelopes.find(
      ({ job: { kind, key } }) => key.run === run && kind === "run" && key.item === item,
    );
    return { ticket, kind: job.kind, key: job.key };
  });
  const { workspace } = (await farm.api(`/runs/${run}/spec`)).spec;
  const execution = { id: randomUUID(), duration_ms: 0, model_ms: 0, limiter_ms: 0 };

  async function allowed(job: typeof first) {
    const status = (request: Promise<unknown>) =>
      request.then(
        () => 200,
        (error) => error.status,
      );
    const sizes = { tokens: 1, cost_usd: 0, waited_ms: 0, is_bounded: true, limits: {} };
    const call = () => ({
      ...job!,
      ...sizes,
      id: randomUUID(),
      execution: execution.id,
      upstream: "u",
      model: null,
    });
    const [batched] = await client.post({ settlements: [], renewals: [], reservations: [call()] });
    const waited = await client.reserve(call(), new AbortController().signal);
    const blobs = client.blobsOf(job!);
    return [
      await status(blobs.read(workspace)),
      await status(blobs.write("new")),
      batched!.kind,
      waited.kind,
    ];
  }
  const REFUSED = [403, 403, "refused", "refused"];
  expect(await allowed(first)).toEqual([200, 200, "granted", "granted"]);
  for (const forged of [
    { ...first!, ticket: "" },
    { ...first!, ticket: second!.ticket },
    { ...first!, key: { ...first!.key, run: other } },
  ]) {
    expect(await allowed(forged)).toEqual(REFUSED);
    expect(
      await client.deliver([{ ...forged, worker: "w", execution, result: errorResult("forged") }]),
    ).toEqual([false]);
  }
  const headers = {
    authorization: `Bearer ${WORKER_TOKEN}`,
    "evalfarm-ticket": Buffer.from(JSON.stringify(first)).toString("base64url"),
  };
  expect((await fetch(`${farm.url}/v1/runs/${other}/blobs/${workspace}`, { headers })).status).toBe(403);

  folder.open(0);
  await until(() =>
    expect(delivered(worker)).toContainEqual(expect.objectContaining({ run, accepted: true })),
  );
  expect([await allowed(first), (await allowed(second))[0]]).toEqual([REFUSED, 200]);
  await farm.api(`/runs/${run}/cancel`, {});
  expect(await allowed(second)).toEqual(REFUSED);

  await expect(client.checkIn(randomUUID(), { driver: "docker" } as never)).rejects.toThrow("Upgrade it");
});

test("a worker on another Redis than the coordinator's says so", async () => {
  const farm = await sharedFarm();
  await startRedis(farm.home.path("other.sock"));
  const lost = await farm.addWorker(...HOST_WORKER, "--redis", farm.home.path("other.sock"));
  await until(() => expect(logOf(lost).at(-1).msg).toContain("give both the same Redis"));
});
