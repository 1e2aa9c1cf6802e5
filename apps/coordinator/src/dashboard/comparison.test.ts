import { initialState } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { compareRuns } from "./comparison.ts";

/** Each case is "id input expected status". */
function sideOf(id: string, cases: string[], status = "complete") {
  async function* cells() {
    for (const [name, input, expected, result] of cases.map((text) => text.split(" "))) {
      const spend = { cost_usd: null, usage: null, duration_ms: null, stop_reason: null, calls: [] };
      const attempt = {
        repeat: 1,
        status: result,
        checks: { exact: { pass: result === "passed" } },
        ...spend,
      };
      yield { item: { id: name, input, expected, fields: {} }, attempts: [attempt] };
    }
  }
  const outline = { variants: [{ name: "default" }], gradesItself: false };
  return {
    run: { command: "sweep", outline, state: { ...initialState(id), status }, cells },
    variant: undefined,
  };
}

const BASELINE = sideOf("old", ["a 1 one passed", "b 2 two passed", "c 3 three passed", "d 4 four passed"]);

test("runs are compared on the cases that they share, without an id that now stands for another case", async () => {
  const current = sideOf("new", ["a 1 one passed", "b 2 TWO failed", "c 9 nine failed", "e 5 five failed"]);
  const { page } = await compareRuns(BASELINE, current);
  expect(page.body).toMatchObject({ comparison: { cases: 2, fell: 1 } });
  expect(page.counting.moved.byKey.score).toEqual({ rose: [], fell: ["b"] });
  expect(page.reasons.at(-1)).toMatch(/^Left out, .* 1 case \(c\)/);
  expect(page.notes.join(" ")).toMatch(/expected answer of 1 case differs .* Only in old default: d\./);
});

test.each([
  [sideOf("new", ["x 1 one passed"]), "no case in common"],
  [sideOf("new", ["a 2 two passed"]), "now asks another question"],
  [sideOf("new", ["a 1 one passed"], "interrupted"), "The run new is interrupted."],
])("runs that cannot be gated have their cases side by side, and the reason", async (current, reason) => {
  const { page, sides } = await compareRuns(BASELINE, current);
  expect(page).toMatchObject({ body: { kind: "cases" }, reasons: [expect.stringContaining(reason)] });
  expect(sides.map(({ name }) => name)).toEqual(["old default", "new default"]);
});
