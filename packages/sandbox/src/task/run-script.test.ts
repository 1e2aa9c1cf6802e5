import { expect, onTestFinished, test, vi } from "vitest";
import type { TaskCommand } from "../task-environment.ts";
import type { RunningScript, TaskContainer } from "./container.ts";
import { superviseScript } from "./run-script.ts";

/** Times out a command that prints only its pid, in a container where other scripts succeed. */
async function endingOf(check: () => Promise<void>): Promise<string> {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const succeeding = { read: async () => {}, disconnect: () => {}, status: async () => 0 };
  const container = {
    spec: { caps: { output_limit: 100 } },
    setUp: null,
    exec: async () => succeeding,
    guard: (work: Promise<unknown>) => work,
    requireRunning: async () => {},
  } as unknown as TaskContainer;
  let disconnect = (): void => {};
  const silent: RunningScript = {
    ...succeeding,
    isRoot: true,
    check,
    read: ({ stdout }) => new Promise((_, reject) => ((disconnect = reject), stdout(Buffer.from("7\n")))),
    disconnect: () => disconnect(),
  };
  const ending = superviseScript(container, silent, { timeoutMs: 1000 } as TaskCommand).then(
    (result) => result.ending,
    (error: Error) => error.message,
  );
  await vi.advanceTimersByTimeAsync(60_000);
  return ending;
}

test("a task's timeout stands only if the connection to its command still answers", async () => {
  expect(await endingOf(() => Promise.resolve())).toBe("timed_out");
  expect(await endingOf(() => Promise.reject(new Error("lost")))).toBe("lost");
});
