import { formatCount } from "@evalfarm/util";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { navigate, useHashParams } from "../router.tsx";

interface Paged<Item> {
  shown: readonly Item[];
  /** Null if there is only one page. */
  pager: JSX.Element | null;
}

/** A pager is below its list, so without this the reader would be at the end of the new page. */
function moveToStart(pager: HTMLElement | null): void {
  const list = pager?.parentElement;
  if (
    !list ||
    list.getBoundingClientRect().top >= Number.parseFloat(getComputedStyle(list).scrollMarginTop)
  ) {
    return;
  }
  list.tabIndex = -1;
  list.focus({ preventScroll: true });
  list.scrollIntoView();
}

/**
 * Paginates a list. When `key` changes, it goes back to the first page.
 * @param param keeps the page in the URL instead, under this key.
 */
export function usePages<Item>(
  items: readonly Item[],
  size: number,
  noun: string,
  key = "",
  param = "",
): Paged<Item> {
  const [unturned] = useState({ key, page: 0 });
  const [turned, setTurned] = useState(unturned);
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  const params = useHashParams();
  const own = turned.key === key ? turned.page : 0;
  const page = Math.min(last, param ? Math.max(0, Number.parseInt(params[param] ?? "") - 1 || 0) : own);
  const goTo = (to: number): void => {
    setTurned({ key, page: to });
    if (param) navigate({ ...params, [param]: to > 0 ? String(to + 1) : undefined }, "replaceState");
  };
  const shown = items.slice(page * size, (page + 1) * size);
  const nav = useRef<HTMLElement>(null);
  useLayoutEffect(() => {
    if (turned !== unturned) moveToStart(nav.current);
  }, [turned]);
  // Not `disabled`, which would drop the keyboard's focus at either end.
  const turn = (text: string, to: number): JSX.Element => (
    <button type="button" aria-disabled={to === page} onClick={() => to !== page && goTo(to)}>
      {text}
    </button>
  );
  const pager = (
    <nav ref={nav} class="pager" aria-label={`Pages of ${noun}`}>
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
