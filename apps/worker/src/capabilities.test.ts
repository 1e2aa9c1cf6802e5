import { GIB, UserError } from "@evalfarm/util";
import { expect, onTestFinished, test, vi } from "vitest";
import { CapabilityChecks, VERSION_MISMATCH, missingCapability } from "./capabilities.ts";
import { capabilitiesWith, policyWith, requirementsWith } from "./fakes.test-support.ts";

test("a worker reports a reservation that it cannot fit, and requirements that it cannot parse", async () => {
  const worker = capabilitiesWith({});
  const tooLarge = requirementsWith({ reserve: { memory: 2 * GIB, cpus: null } });
  expect(await missingCapability(requirementsWith(), worker)).toBeNull();
  expect(await missingCapability(tooLarge, worker)).toContain("Lower reserve_memory");
  expect(await missingCapability({}, worker)).toBe(VERSION_MISMATCH);
});

test("an engine error during a check does not count as a missing capability", async () => {
  const worker = capabilitiesWith({ ensureImage: () => Promise.reject(new Error("socket hang up")) });
  expect(await missingCapability(requirementsWith(), worker)).toBeNull();
});

test("a queue is reported once it is checked, rechecked after a failure, and dropped when it closes", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const ensureImage = vi.fn(async () => {}).mockRejectedValueOnce(new UserError("no such image"));
  const checks = new CapabilityChecks(capabilitiesWith({ ensureImage }), () => {});
  const resultsAfter = (ms: number) =>
    vi.advanceTimersByTimeAsync(ms).then(() => Object.fromEntries(checks.results()));

  checks.setQueues(new Map(Object.entries({ a: requirementsWith() })));
  expect(Object.fromEntries(checks.results())).toEqual({});
  expect(await resultsAfter(1000)).toEqual({ a: "no such image" });
  await resultsAfter(30_000);
  expect(await resultsAfter(0)).toEqual({ a: null });
  checks.setQueues(new Map(Object.entries({})));
  expect(Object.fromEntries(checks.results())).toEqual({});
});

test("a check pulls no image", async () => {
  const pull = vi.fn();
  const worker = capabilitiesWith({ ensureImage: pull, pinImage: pull }, policyWith({ images: ["a"] }));
  const pinned = { ...requirementsWith(), image: { kind: "named", name: "a", id: "1" } };
  const preparing = (image: string) => ({ ...requirementsWith({ image }), image: null, isPreparing: true });
  expect(await missingCapability(pinned, worker)).toBeNull();
  expect(await missingCapability(preparing("a"), worker)).toBeNull();
  expect(await missingCapability(preparing("b"), worker)).toContain("does not offer");
  expect(pull).not.toHaveBeenCalled();
});
