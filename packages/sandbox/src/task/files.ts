import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { posix } from "node:path";
import { PassThrough } from "node:stream";
import { buffer } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { FileEntry, TreeEntry } from "@evalfarm/protocol";
import { KIB, formatBytes, globMatcher, shellQuote, sum } from "@evalfarm/util";
import { type Header, extract, pack } from "tar-stream";
import type { SnapshotContent } from "../sandbox.ts";
import { SYSTEM_PATH } from "../system.ts";
import { EnvironmentLost, TASK_PATHS } from "../task-environment.ts";
import { foldersOf, tarOf } from "../tree-tar.ts";
import type { TaskContainer } from "./container.ts";

// An older engine spends more on a copy than on a command, so a few lines of text are written by a script that runs anyway.

/** Half of what Linux allows in one argument. */
const MAX_SCRIPT_BYTES = 64 * KIB;
const MAX_LISTED_PROGRAMS = 200;
const PROGRAM = /\/s?bin\/[^/]+$/;

export const LOG_FOLDERS = [TASK_PATHS.agentLogs, TASK_PATHS.verifierLogs, TASK_PATHS.artifacts];

/** The folder itself gets no entry, so that one that exists keeps its owner and mode. */
function prefixOf(folder: string): string {
  return posix.join(folder, "/").slice(1);
}

/**
 * A shell command for root that does as `unpack` would with `tarOf`. It follows links, so it suits only folders that no
 * agent has touched. Null unless the contents are small and all text.
 */
export async function commandToWrite(
  contents: Readonly<Record<string, SnapshotContent>>,
  writable: readonly string[] = [],
): Promise<string | null> {
  const entries = Object.values(contents).flatMap(({ tree }) => tree);
  if (sum(entries, (entry) => (entry.kind === "file" ? entry.size : 0)) > MAX_SCRIPT_BYTES) return null;
  const [folders, writes] = [[...writable], [] as string[]];
  const modes = { 644: [] as string[], 755: [] as string[], 777: writable };
  for (const [folder, content] of Object.entries(contents)) {
    folders.push(folder, ...foldersOf(content.tree).map((path) => posix.join(folder, path)));
    for (const entry of content.tree) {
      if (entry.kind === "link") return null;
      if (entry.kind !== "file") continue;
      const [path, bytes] = [posix.join(folder, entry.path), await buffer(content.open(entry))];
      if (!isUtf8(bytes) || bytes.includes(0)) return null;
      writes.push(`printf %s ${shellQuote(bytes.toString())} >${shellQuote(path)}`);
      modes[entry.executable ? 755 : 644].push(path);
    }
  }
  const onAll = (program: string, paths: readonly string[]): string[] =>
    paths.length > 0 ? [`${program} ${paths.map(shellQuote).join(" ")}`] : [];
  const chmods = Object.entries(modes).flatMap(([mode, paths]) => onAll(`chmod ${mode}`, paths));
  const steps = [`PATH=${SYSTEM_PATH}`, "umask 022", ...onAll("mkdir -p", folders), ...writes, ...chmods];
  const command = `(${steps.join(" && ")})`;
  return Buffer.byteLength(command) > MAX_SCRIPT_BYTES ? null : command;
}

/** The log folders and `contents`, by folder. */
export function startingTar(contents: Readonly<Record<string, SnapshotContent>>): NodeJS.ReadableStream {
  const prefixed = Object.entries(contents).map(([folder, content]) => [prefixOf(folder), content] as const);
  return tarOf(Object.fromEntries(prefixed), LOG_FOLDERS.map(prefixOf));
}

export function copyIn(container: TaskContainer, folder: string, content: SnapshotContent): Promise<void> {
  return container.unpack(tarOf({ [prefixOf(folder)]: content }));
}

async function* entriesAt(
  container: TaskContainer,
  path: string,
): AsyncGenerator<{ header: Header; body: NodeJS.ReadableStream }> {
  const archive = await container.pack(path);
  if (!archive) return;
  const entries = extract();
  // The loop below meets the same failure.
  pipeline(archive, entries as unknown as NodeJS.WritableStream).catch(() => {});
  for await (const entry of entries) {
    yield { header: entry.header, body: entry as unknown as NodeJS.ReadableStream };
    entry.resume();
  }
}

/** A link out of the artifact could lead to the verifier's own answers. */
function isPlain({ type, linkname }: Header): boolean {
  if (type !== "symlink") return type === "file" || type === "directory" || type === "link";
  return !linkname.startsWith("/") && !linkname.split("/").includes("..");
}

export function archiveOf(
  container: TaskContainer,
  path: string,
  exclude: readonly string[],
): NodeJS.ReadableStream {
  const [archive, output] = [pack(), new PassThrough()];
  const [parent, isExcluded] = [posix.dirname(path), globMatcher(exclude)];
  const { disk } = container.spec.caps;
  const fill = async (): Promise<void> => {
    let bytes = 0;
    for await (const { header, body } of entriesAt(container, path)) {
      // As with tar's --exclude, a pattern may match any run of a path's parts.
      const parts = header.name.split("/").filter(Boolean).slice(1);
      const runs = parts.flatMap((_, from) =>
        parts.slice(from).map((__, more) => parts.slice(from, from + more + 1).join("/")),
      );
      const isTopLink = parts.length === 0 && header.type === "symlink";
      if (!isPlain(header) || isTopLink || (exclude.length > 0 && runs.some(isExcluded))) continue;
      bytes += header.size;
      if (bytes > disk) {
        throw new EnvironmentLost("output_too_large", `left more than ${formatBytes(disk)} in ${path}`);
      }
      const inRoot = (name: string): string => posix.join(parent, name).slice(1);
      const linkname = header.type === "link" ? inRoot(header.linkname) : header.linkname;
      const entry = { ...header, name: inRoot(header.name), linkname, pax: null };
      if (header.type === "file") {
        await pipeline(body, archive.entry(entry) as unknown as NodeJS.WritableStream);
      } else archive.entry(entry);
    }
    archive.finalize();
  };
  pipeline(archive, output).catch(() => {});
  fill().catch((error: Error) => {
    container.lose(error);
    archive.destroy();
  });
  return output;
}

/** The first file of `content` that is no longer as it was copied into `folder`. */
export async function firstAltered(
  container: TaskContainer,
  folder: string,
  { tree }: SnapshotContent,
): Promise<string | undefined> {
  const isFile = (entry: TreeEntry): entry is FileEntry => entry.kind === "file";
  const unseen = new Map(tree.filter(isFile).map((file) => [`${posix.basename(folder)}/${file.path}`, file]));
  for await (const { header, body } of entriesAt(container, folder)) {
    const file = unseen.get(header.name);
    if (file?.size !== header.size) continue;
    const hash = createHash("sha256");
    for await (const chunk of body) hash.update(chunk);
    if (hash.digest("hex") === file.hash) unseen.delete(header.name);
  }
  return [...unseen.values()][0]?.path;
}

export async function changedPrograms(container: TaskContainer): Promise<string[]> {
  // New files are listed last, since a package may add hundreds.
  return (await container.changes())
    .filter(({ path }) => PROGRAM.test(path))
    .sort((a, b) => Number(a.kind === "added") - Number(b.kind === "added") || (a.path < b.path ? -1 : 1))
    .slice(0, MAX_LISTED_PROGRAMS)
    .map(({ path, kind }) => `${kind} ${path}`);
}
