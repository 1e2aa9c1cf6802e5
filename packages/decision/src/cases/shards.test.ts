import { expect, test } from "vitest";
import { type Shard, casesOfShards } from "./shards.ts";

function shardsOf(...ids: string[]): Shard[] {
  return ids.map((words, index) => ({
    number: index + 1,
    cases: words.split(" ").map((id) => ({ id, input: "", fields: {} })),
  }));
}

test("an excluded case may be in every shard, and is listed once", () => {
  const cases = casesOfShards(shardsOf("setup a", "setup b"), (id) => id === "setup", "the suite");
  expect(cases.map(({ id }) => id)).toEqual(["setup", "a", "b"]);
});

test("an overlap counts each case once, and names the shards that first share it", () => {
  expect(() => casesOfShards(shardsOf("a b", "c a", "a c"), () => false, "the suite")).toThrow(
    'overlap in 2 cases: "a" is in shards 1 and 2, "c" is in shards 2 and 3',
  );
});
