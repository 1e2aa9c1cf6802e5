import fc from "fast-check";
import { expect, test } from "vitest";
import { type PassSize, type PlannedJob, interleaved } from "./plan.ts";

function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

function designOf(versions: number, variants: number, repeats: number): PassSize {
  return {
    versions: range(versions).map((index) => ({ name: `version${index}`, tree: "" })),
    variants: range(variants).map((index) => ({ name: `variant${index}`, values: {} })),
    repeats,
  };
}

async function wholePlan(design: PassSize, positions: readonly number[]): Promise<PlannedJob[]> {
  const jobs: PlannedJob[] = [];
  for await (const job of interleaved(design, () => positions.map((position) => ({ position })))) {
    jobs.push(job);
  }
  return jobs;
}

const armOf = ({ version, variant }: PlannedJob): string => `${version.name} ${variant.name}`;

/** The largest difference between the counts of two keys, over all prefixes of `keys`. */
function widestGap(keys: readonly string[]): number {
  const counts = new Map(keys.map((key) => [key, 0]));
  let widest = 0;
  for (const key of keys) {
    counts.set(key, (counts.get(key) ?? 0) + 1);
    widest = Math.max(widest, Math.max(...counts.values()) - Math.min(...counts.values()));
  }
  return widest;
}

test("a plan has each attempt once, and is balanced wherever it stops", async () => {
  const upTo = (max: number) => fc.integer({ min: 1, max });
  const places = fc.uniqueArray(fc.nat(30), { minLength: 1, maxLength: 8 });
  const property = fc.asyncProperty(
    upTo(2),
    upTo(4),
    upTo(4),
    places,
    async (versions, variants, repeats, positions) => {
      const jobs = await wholePlan(designOf(versions, variants, repeats), positions);
      const cells = jobs.map((job) => `${armOf(job)} ${job.position}`);
      expect(jobs).toHaveLength(versions * variants * repeats * positions.length);
      expect(new Set(jobs.map((job, at) => `${cells[at]} ${job.repeat}`)).size).toBe(jobs.length);
      expect(widestGap(jobs.map(armOf))).toBeLessThanOrEqual(1);
      expect(widestGap(cells)).toBeLessThanOrEqual(1);
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("variants take turns to go first, from case to case and from repeat to repeat", async () => {
  const jobs = await wholePlan(designOf(1, 3, 2), [0, 3, 6]);
  const order = jobs.map(({ variant }) => variant.name.at(-1)).join("");
  expect(order.match(/.../g)).toEqual(["012", "120", "201", "120", "201", "012"]);
});

test("a plan reads no case before it is needed", async () => {
  let read = 0;
  function* endless(): Generator<{ position: number }> {
    for (;;) yield { position: read++ };
  }
  const plan = interleaved(designOf(1, 2, 1_000_000), endless);
  for (const _ of range(5)) await plan.next();
  expect(read).toBe(3);
});
