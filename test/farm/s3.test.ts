import { randomBytes, randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync, readdirSync, writeFileSync } from "node:fs";
import { type IncomingMessage, createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { withCleanup } from "../../apps/cli/src/cleanup.ts";
import { openBlobs } from "../../apps/coordinator/src/store/blob-location.ts";
import { describeBlobs } from "../../apps/coordinator/src/store/blobs.test-support.ts";
import { all, releasedFolder } from "../../apps/coordinator/src/store/conformance.test-support.ts";
import { migrate } from "../../apps/coordinator/src/store/migrate.ts";
import { type Store, openStore } from "../../apps/coordinator/src/store/store.ts";
import { tablesOf } from "../../apps/coordinator/src/store/table-copy.ts";
import { hashOf } from "../../packages/workspace/src/index.ts";
import { evalfarm, verify } from "../support/cli.ts";
import { evalFolder, range, shellEval } from "../support/eval-folder.ts";
import { type Postgres, startPostgres } from "../support/postgres.ts";
import { type S3Server, startS3 } from "../support/s3.ts";
import { HOST_WORKER, WORKER_TOKEN, logOf, sharedFarm, until } from "../support/shared-farm.ts";

const MIB = 2 ** 20;
const logger = pino({ level: "silent" });
const NEVER = new AbortController().signal;

let [s3, postgres]: [S3Server, Postgres] = [] as never;
beforeAll(async () => {
  [s3, postgres] = await Promise.all([startS3(), startPostgres()]);
  for (const [name, value] of Object.entries(s3.env)) vi.stubEnv(name, value);
});
afterAll(async () => {
  vi.unstubAllEnvs();
  await Promise.all([s3.stop(), postgres.close()]);
});

const newPrefix = () => `${s3.url}/${randomUUID()}`;

async function opened(location: string, blobs?: string, env = {}) {
  const store = await openStore(location);
  onTestFinished(() => store.close());
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value as string);
  await openBlobs(store, blobs, logger).finally(() =>
    Object.entries(s3.env).forEach((pair) => vi.stubEnv(...pair)),
  );
  return store;
}

let sharedDatabase: Promise<string> | undefined;
describeBlobs("S3, with Postgres", async () => {
  const [url, prefix] = [await (sharedDatabase ??= postgres.createDatabase()), newPrefix()];
  const stores = await Promise.all([openStore(url), openStore(url)]);
  await stores[0].db.commit(
    ["blobs", "blob_uses", "settings"].map((table) => ({ text: `DELETE FROM ${table}` })),
  );
  await Promise.all(stores.map((store) => openBlobs(store, prefix, logger)));
  return stores;
});

/** Stands between the farm and S3. It records each request, and cuts the reply to one after the bytes that `cut` gives. */
async function s3Proxy(cut: (request: IncomingMessage) => number) {
  const requests: IncomingMessage[] = [];
  const server = createServer((incoming, reply) => {
    requests.push(incoming);
    let room = cut(incoming);
    if (room === 0) return void reply.destroy();
    const { method, headers, url } = incoming;
    const forwarded = request(s3.env.AWS_ENDPOINT_URL + url, { method, headers }, (response) => {
      reply.writeHead(response.statusCode!, response.headers);
      response.on("data", ({ length }) => (room -= length) < 0 && reply.destroy());
      pipeline(response, reply, () => {});
    });
    pipeline(incoming, forwarded, () => {});
    forwarded.on("error", () => reply.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return {
    requests,
    env: { ...s3.env, AWS_ENDPOINT_URL: `http://127.0.0.1:${(server.address() as AddressInfo).port}` },
  };
}

test("a wrong bucket, key or endpoint is refused at start, with the cause", async () => {
  const refusal = (blobs: string | undefined, env = {}) =>
    opened(evalFolder().root, blobs, env).then(String, String);
  expect(await refusal("s3://absent/farm")).toMatch(/bucket absent at http:\S+ answered NoSuchBucket/);
  expect(await refusal(newPrefix(), { AWS_ACCESS_KEY_ID: "wrong" })).toContain("InvalidAccessKeyId");
  expect(await refusal(newPrefix(), { AWS_SECRET_ACCESS_KEY: "wrong" })).toContain("SignatureDoesNotMatch");
  expect(await refusal(newPrefix(), (await s3Proxy(() => 0)).env)).toContain("does not answer");
  expect(await refusal(newPrefix(), { AWS_ENDPOINT_URL: "127.0.0.1:1" })).toContain("must start with http");
  await expect(opened(await postgres.createDatabase())).rejects.toThrow("needs --blobs");
});

test("a download that breaks goes on, and a wait ends when its run is cancelled or its coordinator stopped", async () => {
  let room = 2 * MIB;
  const proxy = await s3Proxy(() => room);
  const store = await opened(evalFolder().root, newPrefix(), proxy.env);
  const { blobs } = store;
  const hash = await blobs.ofProject("p").write(randomBytes(5 * MIB));
  const cancelled = blobs.ofProject("p", AbortSignal.abort(new Error("cancelled")));
  expect(hashOf(await cancelled.read(hash))).toBe(hash);
  expect(proxy.requests.filter(({ headers }) => headers.range).length).toBeGreaterThan(1);
  room = 0;
  await expect(cancelled.read(hash)).rejects.toThrow("cancelled");
  vi.stubEnv("AWS_ENDPOINT_URL", proxy.env.AWS_ENDPOINT_URL);
  onTestFinished(() => void vi.stubEnv("AWS_ENDPOINT_URL", s3.env.AWS_ENDPOINT_URL));
  await expect(openBlobs(store, undefined, logger, AbortSignal.abort(new Error("stopped")))).rejects.toThrow(
    "stopped",
  );
});

test("a presigned URL takes one upload of its size, which counts only if it matches its hash", async () => {
  const { blobs } = await opened(evalFolder().root, newPrefix());
  const hash = hashOf("real");
  async function offered(run: string) {
    const { id, url, headers } = (await blobs.beginUpload("p", hash, 4))!;
    const { "content-length": _, ...signed } = headers;
    return {
      put: async (body: string, sent = signed) =>
        (await fetch(url, { method: "PUT", headers: sent, body })).status,
      confirm: () => blobs.confirmUpload(run, { project: "p", hash, copy: id }, NEVER),
    };
  }
  const honest = await offered("first");
  expect([await honest.put("too long"), await honest.put("real")]).toEqual([403, 200]);
  await honest.confirm();
  await honest.confirm();
  expect([await honest.put("fake"), await honest.put("fake", {})]).toEqual([412, 403]);

  const wrong = await offered("second");
  await expect(wrong.confirm()).rejects.toThrow("no such upload");
  expect(await wrong.put("fake")).toBe(200);
  await expect(wrong.confirm()).rejects.toThrow("changed");
  expect(await blobs.index.usersOf("p", hash)).toEqual([{ run: "first" }]);
  expect(String(await blobs.ofProject("p").read(hash))).toBe("real");
  expect(await blobs.beginUpload("p", hash, 6 * 2 ** 30)).toBeNull();
});

test("large blobs go straight to S3 without the token, and a run outlasts a broken transfer and a crash of S3", async () => {
  const isDirect = ({ url }: IncomingMessage) => url!.includes("X-Amz-Signature");
  let cut = (_: IncomingMessage) => Infinity;
  const proxy = await s3Proxy((incoming) => cut(incoming));
  const farm = await sharedFarm({}, { env: { ...proxy.env, EVALFARM_BLOBS: newPrefix() } });
  const worker = await farm.addWorker(...HOST_WORKER);
  function largeEval(count: number) {
    const large = randomBytes(MIB).toString("hex");
    const cases = range(count).map((n) => ({ id: `${n}`, input: `${n}`, expected: "end" }));
    const config = `[grader]\ncheck = "contains"\n[sandbox]\noutput_limit = "8m"`;
    const folder = shellEval("cat - large; echo end", cases, config, { "workspace/large": large });
    const expected = range(count).map((n) => ["passed", hashOf(`${n}${large}end\n`)]);
    const found = () =>
      folder.rows("out/traces/0001.jsonl").map(({ status, output }) => [status, hashOf(output)]);
    return { folder, expectWhole: () => expect(found()).toEqual(expected) };
  }

  const first = largeEval(2);
  expect(await farm.sweep(first.folder).ended).toMatchObject({ code: 0 });
  first.expectWhole();
  expect(proxy.requests.filter(isDirect).map(({ method }) => method)).toEqual(["GET", "PUT", "PUT"]);
  expect(JSON.stringify(proxy.requests.map(({ url, headers }) => [url, headers]))).not.toContain(
    WORKER_TOKEN,
  );
  expect(Object.keys(await farm.metrics()).join()).not.toContain('PUT /v1/runs/:run/blobs/:hash"');

  // The worker's download breaks, so it uploads through the coordinator, and S3 crashes under that.
  const [second, seen] = [largeEval(3), proxy.requests.length];
  const crashed = new Promise((resolve) => {
    cut = (incoming) => {
      if (isDirect(incoming)) return MIB;
      if (!proxy.requests.slice(seen).some(isDirect) || incoming.method !== "PUT") return Infinity;
      cut = () => Infinity;
      resolve(s3.kill());
      return Infinity;
    };
  });
  const running = farm.sweep(second.folder);
  await crashed;
  await until(() => expect(logOf(farm.coordinator).map(({ msg }) => msg)).toContain("waiting for S3"));
  await s3.start();
  expect(await running.ended).toMatchObject({ code: 0 });
  second.expectWhole();
  expect(logOf(worker).filter(({ level }) => level >= 40)).toMatchObject([
    { msg: expect.stringContaining("cannot reach S3") },
  ]);
});

describe("migrate", () => {
  const migrated = (from: string, store: string, blobs: string, signal = NEVER) =>
    withCleanup((defer) => migrate({ from, store, blobs, signal, logger }, defer));
  const filesIn = (folder: string) =>
    readdirSync(folder, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => join(parentPath, name));
  const hashesIn = (folder: string) => filesIn(folder).map((path) => [path, hashOf(readFileSync(path))]);

  test("a released store has the same runs, tokens and spend on SQLite and on Postgres, and its farm goes on", async () => {
    const root = releasedFolder();
    const [from, url, blobs] = [join(root, "store"), await postgres.createDatabase(), newPrefix()];
    const before = hashesIn(from);
    const moved = await evalfarm(["migrate", "--from", from, "--store", url, "--blobs", blobs], {
      env: s3.env,
    });
    expect(moved).toMatchObject({ code: 0, stdout: expect.stringContaining("Copied 3 runs and 1 token") });
    expect(hashesIn(from)).toEqual(before);

    const [old, current] = [await opened(from), await opened(url, blobs)];
    async function recordOf(store: Store) {
      const { runs } = await store.runs.list({ limit: 10 }, null);
      const calls = await Promise.all(runs.map(({ id }) => all(store.calls.entriesOf(id))));
      const rows = [];
      for (const table of await tablesOf(old.db)) {
        if (["settings", "blobs"].includes(table)) continue;
        const found = await store.db.rows<object>({ text: `SELECT * FROM ${table}` });
        rows.push(found.map((row) => JSON.stringify({ ...row, rowid: undefined })).toSorted());
      }
      const copies = await all(store.blobs.index.copies());
      const contents = await Promise.all(
        copies.map(({ project, hash }) => buffer(store.blobs.ofProject(project).open(hash))),
      );
      return { runs, calls, rows, tokens: await store.tokens.listTokens(), blobs: contents.map(hashOf) };
    }
    const record = await recordOf(current);
    expect(record).toEqual(await recordOf(old));
    expect(record.blobs).toHaveLength(filesIn(join(from, "blobs")).length);
    expect(record.calls.flat().some(({ cost_usd }) => cost_usd! > 0)).toBe(true);
    await current.tokens.createToken({ name: "later", role: "admin", projects: [] });
    expect((await current.tokens.listTokens()).at(-1)?.name).toBe("later");

    const farm = await sharedFarm({}, { store: url, env: s3.env });
    await farm.addWorker(...HOST_WORKER);
    const folder = shellEval("cat", [{ id: "a", input: "a", expected: "a" }]);
    const token = readFileSync(join(root, "token.txt"), "utf8").trim();
    const [waiting, climb] = record.runs.map(({ id }) => id);
    for (const args of [
      ["watch", waiting!],
      ["fetch", climb!, "--output", "climb"],
    ]) {
      expect(await farm.command(folder, ["runs", ...args], token)).toMatchObject({ code: 0 });
    }
    expect((await verify(folder, "climb")).code).toBe(0);
    const added = await farm.detach(folder);
    expect((await farm.api("/runs")).runs.map(({ id }: { id: string }) => id)).toEqual([
      added,
      ...record.runs.map(({ id }) => id),
    ]);
  });

  test("one that stops halfway leaves nothing to serve, and is finished by the next", async () => {
    const from = join(releasedFolder(), "store");
    const [url, blobs] = [await postgres.createDatabase(), newPrefix()];
    const source = await openStore(from);
    await expect(migrated(from, url, blobs)).rejects.toThrow("Stop its coordinator");
    // Several pages of rows, of which one is larger than a page.
    const bodies = [...range(4500).map(String), "x".repeat(5 * MIB), "last 😀"];
    await source.db.commit(
      bodies.map((body, at) => ({ text: "INSERT INTO cases VALUES ('r', ?, ?)", values: [at, body] })),
    );
    await source.close();

    const [path] = filesIn(join(from, "blobs")) as [string];
    const content = readFileSync(path);
    writeFileSync(path, Buffer.alloc(content.length));
    await expect(migrated(from, url, blobs)).rejects.toThrow("is damaged");
    writeFileSync(path, content);
    let checks = 0;
    const blobCount = filesIn(join(from, "blobs")).length;
    const halfway = {
      throwIfAborted: () => (checks += 1) > blobCount + 12 && AbortSignal.abort().throwIfAborted(),
    };
    await expect(migrated(from, url, blobs, halfway as never)).rejects.toThrow("aborted");
    await expect(openStore(url)).rejects.toThrow("has not finished");

    expect(await migrated(from, url, blobs)).toMatchObject({ runs: 3, tokens: 1, blobs: blobCount });
    const rows = await (
      await opened(url)
    ).db.rows<{ body: string }>({ text: "SELECT body FROM cases WHERE run = 'r' ORDER BY position" });
    expect(hashOf(rows.map(({ body }) => body).join())).toBe(hashOf(bodies.join()));
    await expect(migrated(from, url, newPrefix())).rejects.toThrow("already holds a farm");
    await expect(migrated(from, await postgres.createDatabase(), blobs)).rejects.toThrow(
      "another farm's blobs",
    );
    await expect(migrated(from, url, join(from, "blobs"))).rejects.toThrow("must be outside");
  });
});
