import { RUN_FOLDER_MARK } from "@evalfarm/protocol";
import { type Matcher, globMatcher, plainGlob } from "@evalfarm/util";

const HISTORY_AND_SECRETS = /(?:^|\/)(?:\.(?:git|hg|svn|jj|envrc)|\.env(?:\.[^/]*)?|[^/]*\.env)(?:\/|$)/;
const TOOL_CACHES =
  /(?:^|\/)(?:__pycache__|\.(?:pytest|ruff|mypy)_cache|\.hypothesis|\.ipynb_checkpoints|\.DS_Store|node_modules\/\.(?:cache|vite))(?:\/|$)/;

/** The staging and journal folders of `applyTree`. */
const STAGED_FILES = /(?:^|\/)\.evalfarm-/;

/** Sets of file names that identify an output folder, which contains answers: ours, a copy of ours without its hidden folder, or EvalArc's. */
const RUN_FOLDER_SIGNATURES = [
  [RUN_FOLDER_MARK],
  ["attempts.jsonl", "traces"],
  ["params.json", "inputs", "summary.md"],
  ["inputs-review.json", "index.html"],
  ["judging.json", "index.html"],
  ["packet.json", "index.html"],
  ["loop.json", "steps", "results"],
];

export function isRunFolder(children: readonly { name: string }[]): boolean {
  const present = new Set(children.map(({ name }) => name));
  return RUN_FOLDER_SIGNATURES.some((names) => names.every((name) => present.has(name)));
}

export function isToolCache(path: string): boolean {
  return TOOL_CACHES.test(path);
}

/** Version control data, env files and caches are left out of every snapshot, and no `allow` glob matches them. */
export function isAlwaysExcluded(path: string): boolean {
  return HISTORY_AND_SECRETS.test(path) || STAGED_FILES.test(path) || isToolCache(path);
}

export function allowMatcher(allow: readonly string[]): Matcher {
  const matches = globMatcher(allow.map(plainGlob));
  return (path) => matches(path) && !isAlwaysExcluded(path);
}
