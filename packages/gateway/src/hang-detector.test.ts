import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { HangDetector } from "./hang-detector.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

type Step = number | "onProgress" | "onHangUp" | "disable";

test.for<[string, Step[], number, boolean]>([
  ["never answers", [8000, "onHangUp"], 20_000, true],
  ["stalls in its stream", [1000, "onProgress", 7000, "onHangUp"], 21_000, true],
  ["is late", [8000, "onHangUp", 5000, "onProgress"], 15_000, false],
  ["is still streaming", [8000, "onProgress", 100, "onHangUp", 100, "onProgress"], 10_100, false],
  ["is silent for a run that was stopped", [8000, "disable", "onHangUp"], 10_000, false],
])("a try is aborted at the right time when the provider %s", ([, steps, abortedAtMs, hasExpired]) => {
  const start = performance.now();
  const detector = new HangDetector(20_000, () => true);
  for (const step of steps) {
    if (typeof step === "number") vi.advanceTimersByTime(step);
    else detector[step]();
  }
  vi.runAllTimers();
  expect([detector.signal.aborted, performance.now() - start, detector.hasExpired]).toEqual([
    true,
    abortedAtMs,
    hasExpired,
  ]);
});

test.for([
  [1000, 20_000],
  [8000, 64_000],
  [60_000, 270_000],
])(
  "before its first hang, a model whose client waited %i ms may stay silent for %i ms",
  ([waitedMs, abortedAtMs]) => {
    const start = performance.now();
    const detector = new HangDetector(20_000, () => false);
    vi.advanceTimersByTime(waitedMs!);
    detector.onHangUp();
    vi.runAllTimers();
    expect([performance.now() - start, detector.hasExpired]).toEqual([abortedAtMs, true]);
  },
);
