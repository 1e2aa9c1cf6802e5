import { EXIT, type ExitCode } from "./exit-codes.ts";

/** npm passes a terminal's signal on, so one Ctrl-C can arrive twice. */
const SAME_KEYPRESS_MS = 1500;

/**
 * Aborts the returned signal on the first Ctrl-C or kill, so that the command can clean up. A second one exits at once.
 */
export function catchInterruption(
  signals: readonly NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"],
): AbortSignal {
  const controller = new AbortController();
  let firstAt: number | undefined;
  for (const name of signals) {
    process.on(name, () => {
      firstAt ??= performance.now();
      if (performance.now() - firstAt > SAME_KEYPRESS_MS) process.exit(EXIT.interrupted);
      controller.abort();
    });
  }
  return controller.signal;
}

/** For a worker: SIGTERM drains its running jobs, and the other signals stop it at once. */
export function catchDrain(): { drain: AbortSignal; stop: AbortSignal } {
  const drain = new AbortController();
  process.on("SIGTERM", () => drain.abort());
  return { drain: drain.signal, stop: catchInterruption(["SIGINT", "SIGHUP"]) };
}

export function whenAborted(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) =>
    signal.aborted ? resolve() : signal.addEventListener("abort", () => resolve()),
  );
}

/** Returns the exit code if the error is the interruption, and otherwise rethrows it. */
export function exitIfInterrupted(error: unknown, interruption: AbortSignal): ExitCode {
  if (interruption.aborted && error === interruption.reason) return EXIT.interrupted;
  throw error;
}
