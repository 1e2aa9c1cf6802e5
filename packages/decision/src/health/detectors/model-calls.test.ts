import type { MeteredCall } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import type { ObservedAttempt } from "../detector.ts";
import { modelCallDetectors } from "./model-calls.ts";

test("a filtered reply is found in any call of the app, and in none of its grader", () => {
  const detectors = modelCallDetectors("attempt", []);
  const see = (id: string, stop_reason: string, ...partial: Partial<MeteredCall>[]): void => {
    const calls = partial.map((call) => ({ error: null, usage: null, ...call }));
    const attempt = { stop_reason, calls } as unknown as ObservedAttempt;
    for (const detector of detectors) detector.observe(attempt, { id, run: 0 });
  };
  see("imported", "content_filter");
  see(
    "first-call",
    "end_turn",
    { by: "app", stop_reason: "refusal" },
    { by: "app", stop_reason: "end_turn" },
  );
  see("judge", "stop", { by: "grader", stop_reason: "refusal" });
  expect(detectors.flatMap((detector) => detector.findings(["v"]))).toMatchObject([
    { id: "filtered_replies", cases: ["first-call", "imported"] },
  ]);
});
