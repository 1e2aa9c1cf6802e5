import { expect, test } from "vitest";
import * as z from "zod";
import { STOP_AT_FIRST_PROBLEM } from "./first-problem.ts";

test("zod stops at the first wrong entry", () => {
  const lists = z.array(z.object({ names: z.array(z.string()) }));
  const { error } = lists.safeParse([{ names: ["a", 1, 2] }, { names: [3] }], STOP_AT_FIRST_PROBLEM);
  expect(error?.issues.map(({ path }) => path)).toEqual([[0, "names", 1]]);
});
