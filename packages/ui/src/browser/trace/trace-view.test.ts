import { h } from "preact";
import { render } from "preact-render-to-string";
import { expect, test } from "vitest";
import { TraceView } from "./trace-view.tsx";

test("a reused attempt says so, or a comparison would seem to show two measurements", () => {
  const spend = { duration_ms: 1, usage: null, cost_usd: null, stop_reason: null, model: null };
  const own = {
    ...spend,
    status: "passed",
    output: "a",
    stderr: "",
    transcript: null,
    checks: {},
    calls: [],
  };
  const shown = (trace: object) => render(h(TraceView, { trace } as never));
  expect(shown(own)).not.toContain("reused");
  expect(shown({ ...own, reused_from: "12345678-9abc" })).toContain("reused from the run 12345678<");
});
