import type { Case, Checks } from "@evalfarm/protocol";
import { UserError, truncate } from "@evalfarm/util";

export type Verdict = Checks[string];

/** Makes a case's check ready, which shows whether the case can be graded at all. */
export type Checker = (item: Case) => (output: string) => Verdict;

export const PASS: Verdict = { pass: true };

export function fail(reason: string): Verdict {
  return { pass: false, reason };
}

/** Its message follows "cannot be graded:". */
export class Ungradable extends UserError {}

export function expectedOf({ expected }: Case): NonNullable<Case["expected"]> | null {
  if (expected !== undefined) return expected;
  throw new Ungradable(
    'it has no expected answer. Add one, or name its column with [columns] expected = "…"',
  );
}

/** Differences that no reader would see: space at either end, line endings and Unicode form. */
export function plain(text: string): string {
  return text.replaceAll("\r\n", "\n").normalize("NFC").trim();
}

export function quoted(text: string): string {
  return JSON.stringify(truncate(text, 80));
}
