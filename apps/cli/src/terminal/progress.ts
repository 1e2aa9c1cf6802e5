import type { Progress } from "@evalfarm/protocol";
import { duration } from "@evalfarm/util";
import { printable } from "@evalfarm/ui";
import type { Output } from "./output.ts";

const BAR_WIDTH = 24;
const PLAIN_LINE_EVERY_MS = 5000;

/** Results that a resume reused took no time, so the rate leaves them out. */
export function progressLine({ label, done, total, reused }: Progress, elapsedMs: number): string {
  if (total === 0) return `${label} (${duration(elapsedMs / 1000)})`;
  const filled = Math.floor((BAR_WIDTH * done) / total);
  const bar = `${label} [${"#".repeat(filled)}${"-".repeat(BAR_WIDTH - filled)}] ${done}/${total}`;
  if (done === reused || elapsedMs <= 0) return bar;
  const rate = (1000 * (done - reused)) / elapsedMs;
  const speed = rate >= 1 ? `${rate.toFixed(1)}/s` : `${(rate * 60).toFixed(1)}/min`;
  return `${bar}, ${speed}, ${duration((total - done) / rate)} left`;
}

/** Has no bar or rate, so that the reason for the wait fits on one line. */
export function waitingLine({ label, done, total }: Progress, cause: string, waitedMs: number): string {
  const place = total === 0 ? "" : ` at ${label} ${done}/${total}`;
  return `waiting${place} (${duration(waitedMs / 1000)}): ${printable(cause.replace(/\s+/g, " "))}`;
}

/** Shows a live bar on a terminal, and otherwise prints a plain line every few seconds. */
export class ProgressBar {
  readonly #output: Output;
  #label: string | undefined;
  #startedAt = 0;
  #lastSeenAt = performance.now();
  #printedAt = performance.now();
  #waitingSince: number | null = null;

  constructor(output: Output) {
    this.#output = output;
  }

  /** @param waiting why no worker can take the run's jobs, while none can. */
  show(progress: Progress | null, waiting: string | null = null): void {
    const now = performance.now();
    if (progress?.label !== this.#label) [this.#label, this.#startedAt] = [progress?.label, this.#lastSeenAt];
    this.#lastSeenAt = now;
    this.#waitingSince = waiting ? (this.#waitingSince ?? now) : null;
    if (!progress) return this.#output.status("");
    const line = waiting
      ? waitingLine(progress, waiting, now - (this.#waitingSince ?? now))
      : progressLine(progress, now - this.#startedAt);
    this.#output.status(line);
    if (this.#output.isTerminal || now - this.#printedAt < PLAIN_LINE_EVERY_MS) return;
    this.#printedAt = now;
    this.#output.note(line);
  }
}
