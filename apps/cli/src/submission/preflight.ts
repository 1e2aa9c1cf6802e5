import { posix } from "node:path";
import type { Tree } from "@evalfarm/protocol";
import { LIMITS, NO_NESTED_CONTAINERS, UserError, formatBytes } from "@evalfarm/util";
import { allowMatcher, bytesOf, filesOf } from "@evalfarm/workspace";

const CONTAINER_TOOL = /(?:^|\/)(?:docker|podman)(?:-compose)?$/;
const INTERPRETER = /^(?:\{python\}|\{node\}|python3?|node|sh|bash)$/;
const SCRIPT = /^[^-/{][^{]*\.(?:py|[cm]?js|sh)$/;

/** Rejects a command whose script is missing. It would crash on every case, which looks like a score of zero. */
export function requireScript(key: string, command: readonly string[], tree: Tree, folder: string): void {
  const [program = "", argument = ""] = command.map((part) => part.replace(/^\{workspace\}\//, "./"));
  if (CONTAINER_TOOL.test(program) || /--sandbox[= ]docker/.test(command.join(" "))) {
    throw new UserError(`${key} starts a container. ${NO_NESTED_CONTAINERS}.`);
  }
  const script = INTERPRETER.test(program) ? SCRIPT.exec(argument)?.[0] : /^\.\/[^{]+$/.exec(program)?.[0];
  if (script === undefined) return;
  const path = posix.normalize(script);
  const isBehindLink = tree.some((entry) => entry.kind === "link" && path.startsWith(`${entry.path}/`));
  if (isBehindLink || tree.some((entry) => entry.path === path)) return;
  throw new UserError(
    `${key} starts ${path}, which is missing from ${folder} or left out by ignore, hide or propose_sees. Put it there, or correct the command.`,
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
