import type { WatchedRun } from "@evalfarm/protocol";
import { useRef, useState } from "preact/hooks";

interface HeldRows {
  rows: readonly WatchedRun[];
  /** How many runs are waiting to be shown. */
  added: number;
  isHeld: boolean;
  /** For the element around the rows. */
  handlers: Record<"onPointerMove" | "onPointerLeave", (event: PointerEvent) => void>;
}

/** While a mouse is over the list, its rows are updated in place, and none comes or goes. */
export function useHeldRows(latest: readonly WatchedRun[], listKey: string): HeldRows {
  const [heldKey, setHeldKey] = useState<string>();
  const shown = useRef(latest);
  const isHeld = heldKey === listKey;
  const fresh = new Map(latest.map((run) => [run.id, run]));
  const rows = (shown.current = isHeld ? shown.current.map((run) => fresh.get(run.id) ?? run) : latest);
  for (const { id } of rows) fresh.delete(id);
  const handlers = {
    onPointerMove: ({ pointerType }: PointerEvent) =>
      setHeldKey(pointerType === "touch" ? undefined : listKey),
    onPointerLeave: () => setHeldKey(undefined),
  };
  return { rows, added: fresh.size, isHeld, handlers };
}
