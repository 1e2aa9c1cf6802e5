import { BASELINE, type Step, versionOf } from "@evalfarm/protocol";
import { groupBy } from "@evalfarm/util";

/** A version that others were built on, or that was kept. */
export interface Fork<Node> {
  /** Null for the baseline. */
  step: Node | null;
  /** Its candidates that led nowhere. */
  leaves: Node[];
  /** The lines that start from it, other than its own. */
  branches: Fork<Node>[][];
}

/**
 * The tree of versions, as the line from the baseline to the kept version with all else branching from it.
 * A line is a list, so that a hundred kept steps are not a hundred levels deep.
 */
export function lineageOf<Node extends Step & { parent: string }>(steps: readonly Node[]): Fork<Node>[] {
  const children = groupBy(steps, ({ parent }) => parent);
  const trunk = new Set<string>();
  const kept = steps.findLast(({ decision }) => decision === "keep");
  if (kept) trunk.add(versionOf(kept));
  // A parent comes before its children.
  for (const step of steps.toReversed()) if (trunk.has(versionOf(step))) trunk.add(step.parent);

  const isFork = (step: Node): boolean => step.decision === "keep" || children.has(versionOf(step));
  const lineFrom = (first: Node | null): Fork<Node>[] => {
    const line: Fork<Node>[] = [];
    for (let step: Node | null | undefined = first; step !== undefined;) {
      const own: Node[] = children.get(step ? versionOf(step) : BASELINE) ?? [];
      const forks = own.filter(isFork);
      const next: Node | undefined = first ? forks.at(-1) : forks.find((fork) => trunk.has(versionOf(fork)));
      const branches = forks.filter((fork) => fork !== next).map(lineFrom);
      line.push({ step, leaves: own.filter((child) => !isFork(child)), branches });
      step = next;
    }
    return line;
  };
  return lineFrom(null);
}
