import { CaseIndex, type CaseRow } from "../case-index.ts";
import { useHashParams } from "../router.tsx";
import type { AttemptSource } from "../source.ts";
import { useAsync } from "../use-async.ts";

/**
 * The case that the URL names. While the table loads, its row may lack a column, and would open on the wrong trace.
 * @param listed its row in the table so far.
 */
export function useOpenCase(
  source: AttemptSource,
  listed: CaseRow | undefined,
  isComplete: boolean,
): CaseRow | undefined {
  const { case: id = "", against, column, in: within } = useHashParams();
  const wanted = isComplete ? "" : id;
  const { value: alone } = useAsync(wanted, async () => {
    const index = new CaseIndex();
    for await (const batch of (wanted && source.previewsOf?.(wanted)) || []) index.add(batch);
    return index.rows.get(wanted);
  });
  const hasColumns = [against, column, within].every((name) => !name || listed?.cells.has(name));
  return alone ?? (isComplete || hasColumns ? listed : undefined);
}
