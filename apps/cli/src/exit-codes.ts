export const EXIT = { done: 0, notRecommended: 1, failure: 2, interrupted: 130 } as const;
export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** Wraps a command that returns its exit code as a commander action. Commands that only succeed or throw need no wrapper. */
export function exitWith<Args extends unknown[]>(
  command: (...args: Args) => Promise<ExitCode>,
): (...args: Args) => Promise<void> {
  return async (...args) => {
    process.exitCode = await command(...args);
  };
}
