import { mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { expect, test } from "vitest";
import { bucketUrl } from "../objects/s3-client.ts";
import { locationOf } from "../objects/open.ts";
import { backUp, restore } from "./backup.ts";
import { openBlobs } from "./blob-location.ts";
import { describeBlobs } from "./blobs.test-support.ts";
import { releasedFolder } from "./conformance.test-support.ts";
import { type Store, openStore } from "./store.ts";

const logger = pino({ level: "silent" });

describeBlobs("a folder", async () => {
  const store = await openStore(join(releasedFolder(), "new"));
  return [store, store];
});

async function withBlobs<T>(folder: string, blobs?: string, work?: (store: Store) => Promise<T>) {
  const store = await openStore(folder);
  try {
    await openBlobs(store, blobs, logger);
    return await work?.(store);
  } finally {
    await store.close();
  }
}

test("a store remembers where its blobs are, and refuses any other place", async () => {
  const root = releasedFolder();
  const at = (name: string) => join(root, name);
  await expect(withBlobs(at("store"), at("elsewhere"))).rejects.toThrow(`blobs are in ${at("store/blobs")}`);
  await withBlobs(at("store"), at("store/blobs/"));
  renameSync(at("store"), at("moved"));
  await withBlobs(at("moved"));

  const hash = await withBlobs(at("new"), at("shared"), ({ blobs }) => blobs.ofProject("p").write("kept"));
  expect(String(await withBlobs(at("new"), undefined, ({ blobs }) => blobs.ofProject("p").read(hash!)))).toBe(
    "kept",
  );
  await expect(withBlobs(at("new"), at("elsewhere"))).rejects.toThrow(`blobs are in ${at("shared")}`);
  await expect(withBlobs(at("another"), at("shared"))).rejects.toThrow("another farm's blobs");
  rmSync(at("shared"), { recursive: true });
  mkdirSync(at("shared"));
  await expect(withBlobs(at("new"), at("shared"))).rejects.toThrow("no longer holds this store's blobs");
});

test("a store follows its blobs to a copy of their folder", async () => {
  const root = releasedFolder();
  const [store, first, copy] = ["new", "first", "copy"].map((name) => join(root, name));
  const hash = await withBlobs(store, first, ({ blobs }) => blobs.ofProject("p").write("kept"));
  renameSync(first, copy);
  await withBlobs(store, copy);
  expect(String(await withBlobs(store, undefined, ({ blobs }) => blobs.ofProject("p").read(hash!)))).toBe(
    "kept",
  );
});

test("a backup keeps a released store's format, and restores to a store that has its blobs", async () => {
  const root = releasedFolder();
  const counts = await backUp(join(root, "store"), join(root, "backup"), logger);
  expect(counts).toEqual({ runs: 3, blobs: expect.toSatisfy((count) => count > 10) });
  const backup = await openStore(join(root, "backup"), "copier");
  expect(backup.db.format).toBe(1);
  await backup.close();

  expect(await restore(join(root, "backup"), join(root, "restored"), logger)).toEqual(counts);
  await withBlobs(join(root, "restored"));
  expect(await backUp(join(root, "restored"), join(root, "again"), logger)).toEqual(counts);
  await expect(backUp("postgres://db/farm", join(root, "no"), logger)).rejects.toThrow("pg_dump");
});

test("--blobs takes a folder or a bucket with a prefix, and nothing else", () => {
  expect(["s3://farm/", "s3://my.farm/a/b.c/", "/data/../blobs/"].map(locationOf)).toEqual([
    "s3://farm",
    "s3://my.farm/a/b.c",
    "/blobs",
  ]);
  for (const bad of [
    "",
    "s3://",
    "s3:/farm",
    "s3://farm//a",
    "s3://farm/../b",
    "s3://key:secret@farm",
    "gs://farm",
  ]) {
    expect(() => locationOf(bad), bad).toThrow(/^--blobs takes(?!.*secret)/);
  }
});

test.for([
  ["farm", {}, "https://farm.s3.eu-west-3.amazonaws.com/"],
  ["my.farm", {}, "https://s3.eu-west-3.amazonaws.com/my.farm"],
  ["farm", { AWS_ENDPOINT_URL: "http://s3:8333/" }, "http://s3:8333/farm"],
  ["farm", { AWS_ENDPOINT_URL: "http://all", AWS_ENDPOINT_URL_S3: "https://s3/api" }, "https://s3/api/farm"],
] as const)("the bucket %s with %j is at %s", ([bucket, env, url]) => {
  expect(bucketUrl(bucket, "eu-west-3", env).href).toBe(url);
});
