import { spawnSync } from "node:child_process";
import { UserError } from "@evalfarm/util";

/** Undefined if it fails. */
function git(...args: string[]): string | undefined {
  const { status, stdout } = spawnSync("git", args, {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
  return status === 0 ? stdout.trim() : undefined;
}

/** The commit that a pull request is compared with. The event's may be older than the one that it was merged with. */
export function baseCommit(inEvent: string, mergeCommit: string | undefined): string {
  const head = git("rev-parse", "HEAD");
  if (!head) throw new UserError("The working directory is in no repository. Run actions/checkout first.");
  if (head === inEvent) {
    throw new UserError(
      "The base branch is checked out, and not the pull request. Use the pull_request event.",
    );
  }
  // A shallow clone's log hides the parents, but the commit itself names them.
  const [header = ""] = (git("cat-file", "commit", head) ?? "").split("\n\n");
  const [first, second] = Array.from(header.matchAll(/^parent (\w+)$/gm), ([, parent]) => parent);
  return head === mergeCommit && first && second ? first : inEvent;
}

/** Checks a commit out in place, so that what earlier steps installed stays where the eval expects it. */
export function atCommit<Result>(commit: string, work: () => Result): Result {
  const back = git("branch", "--show-current") || git("rev-parse", "HEAD") || "-";
  const depth = git("rev-parse", "--is-shallow-repository") === "true" ? ["--depth=1"] : [];
  const isHere = git("rev-parse", "--quiet", "--verify", `${commit}^{commit}`) !== undefined;
  if (!isHere && git("fetch", "--quiet", "--no-tags", ...depth, "origin", commit) === undefined) {
    throw new UserError("The base commit cannot be fetched. Give actions/checkout fetch-depth: 2.");
  }
  const checkOut = (target: string): void => {
    if (git("checkout", "--quiet", "--recurse-submodules", target, "--") !== undefined) return;
    throw new UserError(`${target} cannot be checked out. An earlier step may have changed tracked files.`);
  };
  const folder = process.cwd();
  checkOut(commit);
  try {
    return work();
  } finally {
    checkOut(back);
    process.chdir(folder);
  }
}
