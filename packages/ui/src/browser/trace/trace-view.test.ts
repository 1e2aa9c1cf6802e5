import { h } from "preact";
import { renderToString } from "preact-render-to-string";
import { expect, test } from "vitest";
import type { Trace } from "../../pages/page.ts";
import { TraceView } from "./trace-view.tsx";

test("shows an attempt's fetches, changed programs and links", () => {
  const fetch = { phase: "agent", method: "GET", host: "a.test", path: "/b", status: 403, error: "refused" };
  const trace = {
    status: "failed",
    checks: {},
    output: "",
    transcript: null,
    calls: [],
    duration_ms: null,
    cost_usd: null,
    fetches: [fetch],
    changed_programs: ["changed /usr/bin/grep"],
    files: [{ path: "latest", link: "v2" }, { path: "old" }],
  } as unknown as Trace;
  const text = renderToString(h(TraceView, { trace })).replace(/(?:<[^>]*>|\s)+/g, " ");
  expect(text).toContain(
    "Fetches agent: GET a.test/b, 403, refused Changed programs changed /usr/bin/grep Files latest link to v2 old deleted",
  );
});
