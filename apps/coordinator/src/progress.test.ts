import { expect, test } from "vitest";
import { jointProgress } from "./progress.ts";

const pass = (label: string, done: number) => ({ label, done, total: 10, reused: 1 });

test("the bar shows every pass that still runs, and not just the last to start", () => {
  expect(jointProgress([pass("step 1", 2), pass("step 1-2", 3), pass("step 1-3", 10)])).toEqual({
    label: "step 1, and 1 more",
    done: 5,
    total: 20,
    reused: 2,
  });
  expect(jointProgress([pass("step 1", 2), pass("step 1-2", 10)])).toEqual(pass("step 1", 2));
  expect(jointProgress([pass("step 1", 10)])).toEqual(pass("step 1", 10));
  expect(jointProgress([])).toBeNull();
});
