import type { ComponentChildren, JSX } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

/** What the reader is looking at. It stands in the address after "#", so that it can be linked to and gone back from. */
export type HashParams = Readonly<Partial<Record<string, string>>>;

function currentParams(): HashParams {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

function hrefOf(place: HashParams): string {
  const given = Object.entries(place).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#${new URLSearchParams(given).toString()}`;
}

/** @param how `replaceState` for a small change, which Back should pass over. */
export function navigate(place: HashParams, how: "pushState" | "replaceState" = "pushState"): void {
  history[how](null, "", hrefOf(place));
  dispatchEvent(new Event("popstate"));
}

export function useHashParams(): HashParams {
  const [place, setPlace] = useState(currentParams);
  useLayoutEffect(() => {
    const follow = (): void => setPlace(currentParams());
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);
  return place;
}

function jumpTo(id: string): void {
  const target = document.getElementById(id);
  target?.focus({ preventScroll: true });
  target?.scrollIntoView();
}

interface LinkProps {
  to: HashParams;
  /** The id of an element to move to. */
  at?: string;
  class?: string;
  label?: string;
  children: ComponentChildren;
}

export function Link({ to, at, label, ...rest }: LinkProps): JSX.Element {
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    navigate(to);
    // Once the new place has been drawn.
    if (at) setTimeout(() => jumpTo(at));
  };
  return <a href={hrefOf(to)} onClick={follow} aria-label={label} {...rest} />;
}
