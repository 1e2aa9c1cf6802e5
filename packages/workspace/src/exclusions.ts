import { RUN_FOLDER_MARK } from "@evalfarm/protocol";
import { type Matcher, globMatcher, plainGlob } from "@evalfarm/util";

const HISTORY_AND_SECRETS = /(?:^|\/)(?:\.(?:git|hg|svn|jj|envrc)|\.env(?:\.[^/]*)?|[^/]*\.env)(?:\/|$)/;
const TOOL_CACHES =
  /(?:^|\/)(?:__pycache__|\.(?:pytest|ruff|mypy)_cache|\.hypothesis|\.ipynb_checkpoints|\.DS_Store|node_modules\/\.(?:cache|vite))(?:\/|$)/;

/** Where a merge is staged before it is moved into place. */
const STAGED_FILES = /(?:^|\/)\.evalfarm-/;

/** Ours; a copy of a run's or a review's that has lost its hidden folder; EvalArc's. All of them hold answers. */
const RUN_FOLDER_SIGNS = [
  [RUN_FOLDER_MARK],
  ["attempts.jsonl", "traces"],
  ["params.json", "inputs", "summary.md"],
  ["inputs-review.json", "index.html"],
  ["judging.json", "index.html"],
  ["packet.json", "index.html"],
  ["loop.json", "steps", "results"],
];

/** Takes the entries of a folder. */
export function isRunFolder(children: readonly { name: string }[]): boolean {
  const present = new Set(children.map(({ name }) => name));
  return RUN_FOLDER_SIGNS.some((names) => names.every((name) => present.has(name)));
}

export function isToolCache(path: string): boolean {
  return TOOL_CACHES.test(path);
}

/** No snapshot holds these, and no `allow` glob reaches them. */
export function isNeverShipped(path: string): boolean {
  return HISTORY_AND_SECRETS.test(path) || STAGED_FILES.test(path) || isToolCache(path);
}

export function allowMatcher(allow: readonly string[]): Matcher {
  const matches = globMatcher(allow.map(plainGlob));
  return (path) => matches(path) && !isNeverShipped(path);
}
