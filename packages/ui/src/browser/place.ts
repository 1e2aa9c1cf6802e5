// A browser restores the scroll position as soon as Back is pressed, when the earlier view has not loaded yet.

/** How long to wait for that view. */
const RESTORE_MS = 10_000;
const TAKEOVERS = ["wheel", "keydown", "pointerdown", "popstate"];

/** The link by which the reader left a view: the `index`th with its `href`, and how far down the window it was. */
interface Place {
  href: string;
  index: number;
  top: number;
}

function linksTo(href: string): HTMLAnchorElement[] {
  return [...document.querySelectorAll("a")].filter((link) => link.getAttribute("href") === href);
}

export function rememberPlace(link: HTMLAnchorElement): void {
  const href = link.getAttribute("href") ?? "";
  const place: Place = { href, index: linksTo(href).indexOf(link), top: link.getBoundingClientRect().top };
  history.replaceState({ place }, "");
}

/** Puts that link where it was, with the focus, unless the reader moves on before it appears. */
function restorePlace({ href, index, top }: Place): void {
  const done = new AbortController();
  const signal = AbortSignal.any([done.signal, AbortSignal.timeout(RESTORE_MS)]);
  for (const name of TAKEOVERS) addEventListener(name, () => done.abort(), { signal });
  const look = (): void => {
    if (signal.aborted) return;
    const link = linksTo(href)[index];
    if (!link) return void requestAnimationFrame(look);
    link.focus({ preventScroll: true });
    scrollBy(0, link.getBoundingClientRect().top - top);
    done.abort();
  };
  requestAnimationFrame(look);
}

function onPopState({ state }: PopStateEvent): void {
  const place = (state as { place?: Place } | null | undefined)?.place;
  if (place) restorePlace(place);
}

export function restorePlacesOnBack(): void {
  addEventListener("popstate", onPopState);
}
