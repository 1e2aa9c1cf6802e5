import { expect, onTestFinished, test, vi } from "vitest";
import type { LaunchSandbox } from "../driver.ts";
import { probeRequest } from "../probe-request.ts";
import { runEnvironment } from "./environment.ts";
import { type LauncherSession, runOneCommand } from "./session.ts";

const REQUEST = { ...probeRequest({ kind: "named", name: "any", id: "any" }, ["any"]), timeoutMs: 1000 };
const acquire = () => Promise.resolve({ location: "any", bytes: 0 });
const ok = () => Promise.resolve();
const lost = () => Promise.reject(new Error("lost"));

/** Runs a command that never ends, or exits with `exitCode`, on a fake driver. Returns its ending or error. */
async function endingOf(
  mode: string,
  { check = ok, remove = ok, creationMs = 0, starts = true, exitCode = 0 },
): Promise<string> {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  let session: LauncherSession;
  const print = (...codes: number[]) => codes.forEach((code) => session.supervisor.onMark(code));
  const finish = (code: number) => (print(0, code, 0), session.supervisor.onStderrEnd());
  const launch: LaunchSandbox = async (init) => {
    session = init as LauncherSession;
    const created = new Promise<void>((resolve) => setTimeout(resolve, creationMs));
    await init.layout([], acquire, created);
    await created;
    init.checkConnections = check;
    if (mode === "conversation") finish(0);
    else if (starts) print(0);
    await init.killRequested;
    await remove();
  };
  const { signal } = new AbortController();
  const result =
    mode === "one command"
      ? runOneCommand(launch, REQUEST, signal)
      : new Promise<{ ending: string }>((resolve, reject) => {
          runEnvironment(launch, REQUEST, signal, (environment) => {
            environment.exec(REQUEST).then(resolve, reject);
            setTimeout(() => (exitCode ? finish(exitCode) : print(0)), 1);
          }).catch(reject);
        });
  const outcome = result.then(
    ({ ending }) => ending,
    (error: Error) => error.message,
  );
  await vi.advanceTimersByTimeAsync(creationMs + 400_000);
  return outcome;
}

test.for(["one command", "conversation"])(
  "in %s, only a sandbox that answers has timed out",
  async (mode) => {
    expect(await endingOf(mode, {})).toBe("timed_out");
    expect(await endingOf(mode, { check: lost })).toBe("lost");
    expect(await endingOf(mode, { remove: lost })).toBe("lost");
  },
);

test("a turn that fails with a lost connection is not the app's crash", async () => {
  expect(await endingOf("conversation", { exitCode: 1 })).toBe("exited");
  expect(await endingOf("conversation", { exitCode: 1, check: lost })).toBe("lost");
});

test("the set-up timeout begins once the driver has created the sandbox", async () => {
  expect(await endingOf("one command", { creationMs: 900_000 })).toBe("timed_out");
  expect(await endingOf("one command", { creationMs: 900_000, starts: false })).toContain("did not start");
});
