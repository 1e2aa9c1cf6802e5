import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { userInfo } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { type Provenance, asName, nameAfter } from "@evalfarm/protocol";
import { MIB, foldersAbove, parseJson } from "@evalfarm/util";
import * as z from "zod";

export interface ProvenanceFlags {
  name?: string;
  branch?: string;
  label?: Provenance["labels"];
}

type Environment = Readonly<Record<string, string | undefined>>;

/** What a CI job says that it builds. */
interface CiBuild {
  branch: string | undefined;
  /** A pull request has two: its merge with the base, and its own head. */
  commits: (string | undefined)[];
  actor: string | undefined;
}

/** The variables of GitLab, Buildkite, CircleCI, Bitbucket, Travis and Jenkins. Of several branches, the first that is set counts. */
const CI_VARIABLES: readonly { commit: string; branches: string[]; actor?: string }[] = [
  {
    commit: "CI_COMMIT_SHA",
    branches: ["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH"],
    actor: "GITLAB_USER_LOGIN",
  },
  { commit: "BUILDKITE_COMMIT", branches: ["BUILDKITE_BRANCH"], actor: "BUILDKITE_BUILD_CREATOR" },
  { commit: "CIRCLE_SHA1", branches: ["CIRCLE_BRANCH"], actor: "CIRCLE_USERNAME" },
  { commit: "BITBUCKET_COMMIT", branches: ["BITBUCKET_BRANCH"] },
  { commit: "TRAVIS_COMMIT", branches: ["TRAVIS_PULL_REQUEST_BRANCH", "TRAVIS_BRANCH"] },
  { commit: "GIT_COMMIT", branches: ["CHANGE_BRANCH", "BRANCH_NAME", "GIT_LOCAL_BRANCH"] },
];

const sideSchema = z.object({
  sha: z.string(),
  label: z.string(),
  repo: z.object({ id: z.number() }).nullable(),
});
const eventSchema = z.object({ pull_request: z.object({ head: sideSchema, base: sideSchema }) });

async function githubBuild(env: Environment): Promise<CiBuild> {
  const event = await readFile(env["GITHUB_EVENT_PATH"] ?? "", "utf8").catch(() => "");
  const { head, base } = eventSchema.safeParse(parseJson(event)).data?.pull_request ?? {};
  // A fork's `main` must not pass for this repository's, whose runs are baselines.
  const forked = head?.repo?.id === base?.repo?.id ? undefined : head?.label;
  const pushed = env["GITHUB_REF_TYPE"] === "tag" ? undefined : env["GITHUB_REF_NAME"];
  const branch = forked ?? (env["GITHUB_HEAD_REF"] || pushed);
  return { branch, commits: [env["GITHUB_SHA"], head?.sha], actor: env["GITHUB_ACTOR"] };
}

async function ciBuild(env: Environment): Promise<CiBuild | undefined> {
  if (env["GITHUB_SHA"] || env["GITHUB_ACTIONS"]) return githubBuild(env);
  const names = CI_VARIABLES.find(({ commit }) => env[commit]);
  if (!names) return undefined;
  const branch = names.branches.map((name) => env[name]).find(Boolean);
  return { branch, commits: [env[names.commit]], actor: names.actor && env[names.actor] };
}

/** Undefined if there is no git, no repository or no answer. It takes no lock that the user's own git could run into. */
function git(cwd: string, ...args: string[]): Promise<string | undefined> {
  const options = { cwd, maxBuffer: 64 * MIB, timeout: 30_000 };
  return promisify(execFile)("git", ["--no-optional-locks", ...args], options).then(
    ({ stdout }) => stdout.replace(/\n$/, ""),
    () => undefined,
  );
}

/** An untracked file counts only if the run uses it, so that run folders and notes leave a tree clean. */
async function isDirty(root: string, used: readonly string[]): Promise<boolean | null> {
  const status = await git(root, "status", "--porcelain", "-z", "--untracked-files=normal");
  if (status === undefined) return null;
  const changes = status.split("\0").filter(Boolean);
  if (changes.some((change) => !change.startsWith("?? "))) return true;
  const untracked = new Set(changes.map((change) => join(root, change.slice(3)).replace(/\/$/, "")));
  return used.some((path) => [path, ...foldersAbove(path)].some((part) => untracked.has(part)));
}

/** The branch of a detached checkout: the CI job's, unless the job has checked out something else. */
async function detachedBranch(root: string, commit: string, ci?: CiBuild): Promise<string | undefined> {
  const named = ci?.commits.filter((given) => given !== undefined) ?? [];
  if (named.some((given) => commit.startsWith(given))) return ci?.branch;
  const refs = await git(root, "for-each-ref", "--points-at=HEAD", "--format=%(refname)");
  const names = (refs ?? "").matchAll(/^refs\/(?:heads|remotes\/[^/]+)\/(?!HEAD$)(.+)$/gm);
  const [only, another] = new Set(Array.from(names, ([, name]) => name));
  // A commit that is the tip of several branches cannot say which is meant.
  if (another) return undefined;
  return only ?? ci?.branch;
}

export function login(): string | undefined {
  try {
    return userInfo().username;
  } catch {
    // A container's user may have no name.
    return undefined;
  }
}

/**
 * @param folder the eval's folder, which gives its name and its repository.
 * @param used the absolute paths of the files that the run reads.
 */
export async function readProvenance(
  folder: string,
  used: readonly string[],
  { name = nameAfter(folder), branch, label: labels = {} }: ProvenanceFlags,
  env: Environment = process.env,
): Promise<Provenance> {
  const ci = await ciBuild(env);
  const given = { name, labels, actor: asName(ci?.actor) ?? asName(login()) };
  const head = await git(folder, "rev-parse", "--show-toplevel", "HEAD", "--symbolic-full-name", "HEAD");
  const [, root, commit, attached] = /^([^]+)\n(\w+)\n(?:HEAD|refs\/heads\/(.+))$/.exec(head ?? "") ?? [];
  if (!root || !commit) {
    return { ...given, branch: asName(branch || ci?.branch), commit: asName(ci?.commits[0]), dirty: null };
  }
  const found = branch || (attached ?? (await detachedBranch(root, commit, ci)));
  return { ...given, branch: asName(found), commit, dirty: await isDirty(root, used) };
}
