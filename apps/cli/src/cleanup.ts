type Undo = () => unknown;

export type Defer = (undo: Undo) => void;

/** Runs `work`, then every deferred cleanup in reverse order, even if some fail. Throws the first failure. */
export async function withCleanup<Result>(work: (defer: Defer) => Promise<Result>): Promise<Result> {
  const deferred: Undo[] = [];
  const [outcome] = await Promise.allSettled([work((undo) => deferred.unshift(undo))]);
  const failures: unknown[] = [];
  for (const undo of deferred) {
    await Promise.resolve()
      .then(undo)
      .catch((error: unknown) => failures.push(error));
  }
  if (outcome.status === "rejected") throw outcome.reason;
  if (failures.length > 0) throw failures[0];
  return outcome.value;
}
