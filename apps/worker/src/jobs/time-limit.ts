import type { Session } from "@evalfarm/gateway";

export class TimedOut extends Error {}

/**
 * Awaits calls that the worker makes through a session, and closes it if they take longer than `ms`. Waits at the
 * gateway do not count.
 * @throws TimedOut
 */
export async function withinTime<Result>(
  session: Session,
  ms: number,
  calls: () => Promise<Result>,
): Promise<Result> {
  const ownTimeMs = (): number => performance.now() - session.waitedMs();
  const deadline = ownTimeMs() + ms;
  let hasPassed = false;
  const check = (): void => {
    hasPassed = ownTimeMs() >= deadline;
    if (hasPassed) void session.close(true);
    else timer = setTimeout(check, Math.max(20, deadline - ownTimeMs()));
  };
  let timer = setTimeout(check, ms);
  try {
    return await calls();
  } catch (error) {
    throw hasPassed ? new TimedOut(`no reply came in ${ms / 1000} s`) : error;
  } finally {
    clearTimeout(timer);
  }
}
