import { formatCount } from "@evalfarm/util";
import type { JSX } from "preact";
import { useState } from "preact/hooks";

interface Paged<Item> {
  shown: readonly Item[];
  /** Null if there is only one page. */
  pager: JSX.Element | null;
}

/** Paginates a list. When `key` changes, it goes back to the first page. */
export function usePages<Item>(items: readonly Item[], size: number, noun: string, key = ""): Paged<Item> {
  const [turned, setTurned] = useState({ key, page: 0 });
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  const page = Math.min(last, turned.key === key ? turned.page : 0);
  const shown = items.slice(page * size, (page + 1) * size);
  // Not `disabled`, which would drop the keyboard's focus at either end.
  const turn = (text: string, to: number): JSX.Element => (
    <button type="button" aria-disabled={to === page} onClick={() => setTurned({ key, page: to })}>
      {text}
    </button>
  );
  const pager = (
    <nav class="pager" aria-label={`Pages of ${noun}`}>
      <span role="status">
        {formatCount(page * size + 1)} to {formatCount(page * size + shown.length)} of{" "}
        {formatCount(items.length)} {noun}
      </span>
      {turn("First", 0)}
      {turn("Previous", Math.max(0, page - 1))}
      {turn("Next", Math.min(last, page + 1))}
      {turn("Last", last)}
    </nav>
  );
  return { shown, pager: last > 0 ? pager : null };
}
