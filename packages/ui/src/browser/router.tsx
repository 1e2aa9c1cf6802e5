import type { ComponentChildren, JSX, TargetedMouseEvent } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { rememberPlace } from "./place.ts";

/** The view's state. It is kept in the URL's fragment, so that links and the Back button work. */
export type HashParams = Readonly<Partial<Record<string, string>>>;

function currentParams(): HashParams {
  // A component may be rendered to a string, with no window.
  return "location" in globalThis ? Object.fromEntries(new URLSearchParams(location.hash.slice(1))) : {};
}

function hrefOf(params: HashParams): string {
  const given = Object.entries(params).flatMap(([name, value]) => (value ? [[name, value]] : []));
  return `#${new URLSearchParams(given).toString()}`;
}

/** @param how `replaceState` for a small change, which Back should skip. */
export function navigate(params: HashParams, how: "pushState" | "replaceState" = "pushState"): void {
  history[how](null, "", hrefOf(params));
  dispatchEvent(new Event("popstate"));
}

export function useHashParams(): HashParams {
  const [params, setParams] = useState(currentParams);
  useLayoutEffect(() => {
    const follow = (): void => setParams(currentParams());
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);
  return params;
}

/** Names the tab after the view, and after the case that is open in it. */
export function useTitle(title: string): void {
  const { case: id } = useHashParams();
  useLayoutEffect(() => {
    document.title = id ? `${id} · ${title}` : title;
  }, [id, title]);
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
  /** For a small change, which Back should skip. */
  replaces?: boolean;
  class?: string;
  label?: string;
  children: ComponentChildren;
}

export function Link({ to, at, replaces, label, ...rest }: LinkProps): JSX.Element {
  const follow = (event: TargetedMouseEvent<HTMLAnchorElement>): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    if (!replaces) rememberPlace(event.currentTarget);
    navigate(to, replaces ? "replaceState" : "pushState");
    // Deferred until the new view has rendered.
    if (at) setTimeout(() => jumpTo(at));
  };
  return <a href={hrefOf(to)} onClick={follow} aria-label={label} {...rest} />;
}
