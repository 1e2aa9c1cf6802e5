import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { hashOf } from "@evalfarm/workspace";
import { expect, onTestFinished, test, vi } from "vitest";
import { BlobCache } from "./blob-cache.ts";

test("a full cache evicts the least recently used blob, and never one that may be in use", async () => {
  const folder = mkdtempSync(join(tmpdir(), "cache-test-"));
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => {
    vi.useRealTimers();
    rmSync(folder, { recursive: true });
  });
  let fetched = "";
  const download = async (hash: string) => {
    const text = ["a", "b", "c", "d"].find((letter) => hashOf(letter) === hash)!;
    fetched += text;
    return Readable.from([Buffer.from(text)]);
  };
  const blobs = new BlobCache(folder, 2).of({ download, write: async () => "" });
  const read = async (letters: string) => {
    for (const letter of letters) expect(String(await blobs.read(hashOf(letter)))).toBe(letter);
  };

  await read("abcabc");
  expect(fetched).toBe("abc");
  vi.advanceTimersByTime(3_600_000);
  await read("adab");
  expect(fetched).toBe("abcdb");
  rmSync(folder, { recursive: true });
  await read("a");
  expect(fetched).toBe("abcdba");
});

test("concurrent reads share one download, and a failed download is not cached", async () => {
  const folder = mkdtempSync(join(tmpdir(), "cache-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const download = vi
    .fn(async () => Readable.from([Buffer.alloc(0)]))
    .mockRejectedValueOnce(new Error("down"));
  const blobs = new BlobCache(folder, 0).of({ download, write: async () => "" });

  await expect(blobs.read(hashOf(""))).rejects.toThrow("down");
  const reads = await Promise.all([1, 2, 3].map(() => blobs.read(hashOf(""))));
  expect([reads.map(String), download.mock.calls.length]).toEqual([["", "", ""], 2]);
});

test("a job that shared another's download does not share its refusal", async () => {
  const folder = mkdtempSync(join(tmpdir(), "cache-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const cache = new BlobCache(folder, 0);
  const readBy = (download: () => Promise<Readable>) =>
    cache
      .of({ download, write: async () => "" })
      .read(hashOf("a"))
      .then(String, String);

  const refused = readBy(() => Promise.reject(new Error("expired")));
  const allowed = readBy(async () => Readable.from([Buffer.from("a")]));
  expect([await refused, await allowed]).toEqual(["Error: expired", "a"]);
});
