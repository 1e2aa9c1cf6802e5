import { expect, test } from "vitest";
import { progressLine, waitingLine } from "./progress.ts";

test.each([
  [{ done: 50, reused: 0, total: 200 }, "sweep [######------------------] 50/200, 5.0/s, 30s left"],
  [{ done: 101, reused: 100, total: 200 }, "sweep [############------------] 101/200, 6.0/min, 16m 30s left"],
  [{ done: 0, reused: 0, total: 200 }, "sweep [------------------------] 0/200"],
  [{ done: 0, reused: 0, total: 0 }, "sweep (10s)"],
])("%j after ten seconds", (counts, line) => {
  expect(progressLine({ label: "sweep", ...counts }, 10_000)).toBe(line);
});

test("a wait shows how far the run got, and its cause on one printable line", () => {
  const progress = { label: "sweep", done: 2, reused: 0, total: 6 };
  expect(waitingLine(progress, "None can.\nNo \u001b[2J image.", 10_000)).toBe(
    String.raw`waiting at sweep 2/6 (10s): None can. No \u001b[2J image.`,
  );
});
