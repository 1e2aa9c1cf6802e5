import { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { readAhead } from "./read-ahead.ts";

test.for([
  [100, 16],
  [2 ** 26, 1],
])("blobs of %d bytes are read in order, %d at a time", async ([length, expected]) => {
  let [reading, most] = [0, 0];
  async function read() {
    most = Math.max(most, (reading += 1));
    await setImmediate();
    reading -= 1;
    return { length };
  }
  const items = Array.from({ length: 50 }, (_, index) => index);
  const loaded = readAhead<number, number>(Readable.from(items), { read } as never, (item, blobs) =>
    blobs.read("").then(() => item),
  );
  expect([await Readable.from(loaded).toArray(), most]).toEqual([items, expected]);
});
