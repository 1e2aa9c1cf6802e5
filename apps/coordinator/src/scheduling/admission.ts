import type { LedRun, QueueDemand } from "@evalfarm/protocol";
import { groupBy, sum } from "@evalfarm/util";
import { type ShareClaim, fairShares } from "./fair-share.ts";
import type { Fleet } from "./fleet.ts";
import type { RunQueue } from "./run-queue.ts";

/**
 * How many jobs a run may have in Redis while no other run competes: multiples of its workers' capacity and of its
 * bundle size, and a fixed number. It covers results on their way and prefetched jobs.
 */
const UNCONTENDED_WINDOW = { capacities: 3, bundles: 48, extra: 208 };

export function waitingIn({ waiting }: QueueDemand): number {
  return sum(Object.values(waiting), (jobs) => jobs);
}

/**
 * Limits each queue to its fair share. Fractional shares are rounded up, least recently admitted first, while the user's
 * total allows.
 */
function admitShares(own: readonly RunQueue[], others: readonly ShareClaim[], fleet: Fleet): void {
  const shares = fairShares([...own, ...others], fleet.capacities);
  const entries = own.map((queue, index) => ({ queue, share: shares[index] ?? 0 }));
  for (const { queue, share } of entries) {
    // A share of 0 means that no worker serves the queue. Its jobs stay in Redis, where they keep their retry counts.
    if (share > 0) queue.shrink(Math.ceil(share), fleet);
    queue.admit(Math.floor(share), fleet);
  }
  for (const ofUser of groupBy(entries, ({ queue }) => queue.user).values()) {
    const spare = (): number => sum(ofUser, ({ queue, share }) => share && share - queue.admitted.size);
    for (const { queue, share } of ofUser.sort((a, b) => a.queue.admittedAt - b.queue.admittedAt)) {
      if (spare() > 0) queue.admit(Math.ceil(share), fleet);
    }
  }
}

/**
 * Fills each queue's window. While runs compete, a window is the run's fair share of the workers, so no backlog
 * builds up in Redis, where the order is first come, first served.
 * @returns the queues whose runs compete.
 */
export function admitJobs(
  own: readonly RunQueue[],
  otherRuns: readonly LedRun[],
  fleet: Fleet,
): Set<RunQueue> {
  const contended = new Set<RunQueue>();
  for (const [resource, queues] of groupBy(own, (queue) => queue.resource ?? "none")) {
    const others = otherRuns.flatMap(({ id: run, user, queues: demands }) =>
      demands
        .filter((demand) => demand.resource === resource)
        .map((demand) => ({ run, user, queue: demand.queue, jobs: waitingIn(demand) + demand.running })),
    );
    if (resource !== "none" && [...queues, ...others].some(({ run }) => run !== queues[0].run)) {
      admitShares(queues, others, fleet);
      for (const queue of queues) contended.add(queue);
      continue;
    }
    for (const queue of queues) {
      const capacity = fleet.capacityFor(queue.queue);
      if (capacity === 0) continue;
      const { capacities, bundles, extra } = UNCONTENDED_WINDOW;
      const bundleSize = queue.hasBacklog(fleet) ? queue.sizer.size : 1;
      queue.admit(capacities * capacity + bundles * bundleSize + extra, fleet, bundleSize);
    }
  }
  return contended;
}
