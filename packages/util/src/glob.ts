import picomatch from "picomatch/posix.js";

export type Matcher = (name: string) => boolean;

/** picomatch would read these as a regular expression does, but test names are full of them. */
const REGEX_SYNTAX = /[()|+"]/g;

/** `*` also matches `/` and leading dots, as it does in EvalArc's configs and splits. */
export function globMatcher(globs: readonly string[]): Matcher {
  const exact = new Set(globs);
  const patterns = globs.filter(isGlob).map((glob) => glob.replace(REGEX_SYNTAX, "\\$&"));
  const matches = picomatch(patterns, {
    bash: true,
    dot: true,
    // picomatch's fast path escapes only the first character of a run such as `$$`.
    fastpaths: false,
    nonegate: true,
    noextglob: true,
    posix: true,
    flags: "s",
  });
  return (name) => exact.has(name) || matches(name);
}

export function isGlob(text: string): boolean {
  return /[*?[{]/.test(text);
}

/** Matches a relative path where a glob matches it or one of the folders above it. */
export function pathMatcher(globs: readonly string[]): Matcher {
  const matches = globMatcher(globs.map(plainGlob));
  return (path) => matches(path) || foldersAbove(path).some(matches);
}

/** `./data/` and `data` mean the same. */
export function plainGlob(glob: string): string {
  return glob.replace(/^(\.\/)+|\/+$/g, "");
}

export function foldersAbove(path: string): string[] {
  return [...path.matchAll(/\//g)].map((slash) => path.slice(0, slash.index));
}
