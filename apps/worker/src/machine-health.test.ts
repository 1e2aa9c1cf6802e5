import type { Sandbox } from "@evalfarm/sandbox";
import { expect, onTestFinished, test, vi } from "vitest";
import { MachineHealth } from "./machine-health.ts";

function machine(whyDown?: () => string) {
  vi.useFakeTimers();
  const engine = { isUp: true };
  const changes: (string | null)[] = [];
  const health = new MachineHealth({ isUp: async () => engine.isUp, whyDown } as Sandbox, (now) =>
    changes.push(now),
  );
  onTestFinished(() => {
    health.close();
    vi.useRealTimers();
  });
  return { engine, changes, health };
}

test("an error is the machine's fault while its engine is down, and when it has only just come back", async () => {
  const { engine, changes, health } = machine();
  const blamed = [];
  for (const isUp of [true, false, true, true]) {
    engine.isUp = isUp;
    blamed.push(await health.isCauseOf(new Error("failed")));
  }
  expect(blamed).toEqual([false, true, true, false]);
  expect(changes).toEqual(["the engine does not answer", null]);
});

test("a driver's own reason for being down is the one reported", async () => {
  const { engine, changes, health } = machine(() => "the network is open");
  engine.isUp = false;
  await health.isCauseOf(new Error("failed"));
  expect(changes).toEqual(["the network is open"]);
});

test("a full disk pauses the worker for a while", async () => {
  const { changes, health } = machine();
  expect(await health.isCauseOf(Object.assign(new Error("full"), { code: "ENOSPC" }))).toBe(true);
  await vi.advanceTimersByTimeAsync(8000);
  expect(changes).toEqual(["the disk is full"]);
  await vi.advanceTimersByTimeAsync(4000);
  expect(changes).toEqual(["the disk is full", null]);
});
