import { setTimeout as sleep } from "node:timers/promises";

/** For `expect.poll` and `vi.waitFor`: long enough that only a hang runs it out. */
export const PATIENTLY = { timeout: 90_000, interval: 50 };

const MAX_PAUSE_MS = 1000;

/** Retries `check` until it does not throw. A check that blocks, say to run `docker`, gets a tenth of the time. */
export async function until<Value>(check: () => Value | Promise<Value>) {
  const deadline = performance.now() + PATIENTLY.timeout;
  for (;;) {
    const start = performance.now();
    const result = (async () => check())();
    const blockedMs = performance.now() - start;
    try {
      return await result;
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(Math.min(MAX_PAUSE_MS, Math.max(PATIENTLY.interval, 9 * blockedMs)));
  }
}
