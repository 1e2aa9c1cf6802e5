import { posix } from "node:path";
import { CaseText } from "@evalfarm/decision";
import {
  formatBytes,
  LIMITS,
  listSome,
  NO_NESTED_CONTAINERS,
  type Tree,
  UserError,
} from "@evalfarm/protocol";
import { allowMatcher, filesOf, hashFile, searchTree, bytesOf } from "@evalfarm/workspace";
import type { Draft } from "./draft.ts";

const INTERPRETER = /^(?:\{python\}|\{node\}|python3?|node|sh|bash)$/;
const SCRIPT = /^[^-/{][^{]*\.(?:py|[cm]?js|sh)$/;

/** A script that is not there would show as a crash on every case, which reads like a score of zero. */
export function requireScript(key: string, command: readonly string[], tree: Tree, folder: string): void {
  const [program = "", argument = ""] = command.map((part) => part.replace(/^\{workspace\}\//, "./"));
  if (
    /(?:^|\/)(?:docker|podman)(?:-compose)?$/.test(program) ||
    /--sandbox[= ]docker/.test(command.join(" "))
  ) {
    throw new UserError(`${key} starts a container. ${NO_NESTED_CONTAINERS}.`);
  }
  const script = INTERPRETER.test(program) ? SCRIPT.exec(argument)?.[0] : /^\.\/[^{]+$/.exec(program)?.[0];
  if (script === undefined) return;
  const path = posix.normalize(script);
  if (
    tree.some((entry) => entry.path === path || (entry.kind === "link" && path.startsWith(`${entry.path}/`)))
  ) {
    return;
  }
  throw new UserError(
    `${key} starts ${path}, which is missing from ${folder} or left out by ignore, hide or propose_sees. Put it there, or correct the command.`,
  );
}

/** The app must not be able to look up the cases that judge it. */
export async function requireNoAnswers(
  { config, parcel, paths: { cases: caseFile }, cases }: Draft,
  workspace: Tree,
  place: "workspace" | "build",
): Promise<void> {
  if (
    caseFile === undefined ||
    !cases?.some((item) => item.split === "held_out" || item.split === "sealed")
  ) {
    return;
  }
  const ignoring = (names: Iterable<string>): string =>
    place === "build"
      ? "Name it in a .dockerignore there, or give the image a folder of its own."
      : `If the app does not need it, put this line at the top of the config: ignore = ${JSON.stringify([...config.ignore, ...names].slice(0, 50))}`;
  // Found by its hash, however short its cases are.
  const caseHash = await hashFile(caseFile);
  const copy = filesOf(workspace).find((file) => file.hash === caseHash)?.path;
  if (copy !== undefined) {
    throw new UserError(
      `The ${place} file ${copy} is a copy of the case file, where the app could read the held-out answers. ${ignoring([copy])}`,
    );
  }

  const caseText = new CaseText(cases, config.leak_min_chars);
  const hits = await searchTree(
    workspace,
    (file) => parcel.open(file.hash),
    (text) => caseText.unseenIn(text),
  );
  const [first] = hits;
  if (!first) return;
  const [path, { case_id, split, role }] = first;
  const others = hits.size > 1 ? ` (so do ${listSome([...hits.keys()].slice(1), 5)})` : "";
  const cure = allowMatcher(config.allow ?? [])(path)
    ? "Take that text out of the file, or make the case a tuning case."
    : ignoring(hits.keys());
  throw new UserError(
    `The ${place} file ${path} holds the ${role} text of ${split} case "${case_id}"${others}, where the app could read it. ${cure}`,
  );
}

export function requireEditable(workspace: Tree, allow: readonly string[]): void {
  const isAllowed = allowMatcher(allow);
  const allowed = workspace.filter((entry) => isAllowed(entry.path));
  const link = allowed.find((entry) => entry.kind === "link");
  if (link) {
    throw new UserError(
      `allow matches ${link.path}, which is a symlink. Replace it with the file itself, or narrow allow.`,
    );
  }
  if (bytesOf(filesOf(allowed)) > LIMITS.allowedBytes) {
    throw new UserError(
      `The files that allow matches are over ${formatBytes(LIMITS.allowedBytes)} together. Narrow it to what the proposer should edit.`,
    );
  }
}
