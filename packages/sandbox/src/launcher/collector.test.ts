import { buffer } from "node:stream/consumers";
import fc from "fast-check";
import { expect, test } from "vitest";
import { contentOf } from "../memory-snapshot.ts";
import { tarOf } from "../tree-tar.ts";
import { Collector } from "./collector.ts";

const LAYOUT = ["/evalfarm/out", "/workspace"].map((target) => ({
  kind: "scratch" as const,
  target,
  bytes: 5000,
}));

async function collect(files: Record<string, string>, cutAt?: number) {
  const collector = new Collector({ workspace: true, keep: () => true, maxBytes: 10_000 }, LAYOUT);
  collector.write((await buffer(tarOf({ "": contentOf(files) }))).subarray(0, cutAt));
  collector.end();
  return collector.collected;
}

test("sorts files into their folders", async () => {
  expect(await collect({ "evalfarm/out/a/b": "1", "workspace/c": "" })).toMatchObject({
    outputs: [{ path: "a/b", content: Buffer.from("1") }],
    workspace: [{ path: "c", content: Buffer.alloc(0) }],
  });
});

test.for(["etc/passwd", "/workspace/a", "workspace/../a", "workspace//a", "workspace2/a", "evalfarm/in/a"])(
  "refuses the name %s",
  async (name) => {
    await expect(collect({ [name]: "x" })).rejects.toThrow("outside its folders");
  },
);

test("never takes a file that was cut short for a whole one", async () => {
  await expect(collect({ "workspace/a": "x".repeat(5000) }, 3000)).rejects.toThrow();
});

async function collectInChunks(tar: Buffer, chunkSize: number) {
  const collector = new Collector({ workspace: true, keep: () => true, maxBytes: 10_000 }, LAYOUT);
  for (let at = 0; at < tar.length; at += chunkSize) collector.write(tar.subarray(at, at + chunkSize));
  collector.end();
  return collector.collected;
}

const name = fc.string({ unit: fc.constantFrom("a", "é", " ", "\n", "=", "x".repeat(60)), minLength: 1 });
const someFiles = fc.dictionary(name, fc.string({ size: "medium" }), { minKeys: 1, maxKeys: 4 });
const chunkSizes = fc.integer({ min: 20, max: 2000 });
const packed = (files: Record<string, string>) => buffer(tarOf({ "workspace/": contentOf(files) }));

test("gives back the files wherever the chunks break", async () => {
  const property = fc.asyncProperty(someFiles, chunkSizes, async (files, chunkSize) => {
    const { workspace } = (await collectInChunks(await packed(files), chunkSize))!;
    expect(Object.fromEntries(workspace.map((entry) => [entry.path, String(entry.content)]))).toEqual(files);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("a damaged tar is refused, or gives only paths inside their folder", async () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.constantFrom("/../", "//", "\0", "9", "-1", "\xff")), {
    minLength: 1,
  });
  let refusals = 0;
  const property = fc.asyncProperty(someFiles, edits, chunkSizes, async (files, damage, chunkSize) => {
    const tar = await packed(files);
    // Near a block's start, where names, sizes and extended headers are.
    for (const [at, piece] of damage) tar.write(piece, (at % (tar.length / 512)) * 512 + (at % 41), "latin1");
    const collected = await collectInChunks(tar, chunkSize).catch(() => void (refusals += 1));
    for (const { path } of collected?.workspace ?? []) expect(`/${path}/`).not.toMatch(/\/\.{0,2}\/|\0/);
  });
  await fc.assert(property, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 150) });
  expect(refusals).toBeGreaterThan(0);
});
