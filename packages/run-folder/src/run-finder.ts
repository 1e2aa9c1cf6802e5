import { readdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import { RUN_FOLDER_MARK } from "@evalfarm/protocol";
import { compareText } from "@evalfarm/util";
import { ConfinedFolder } from "./confined-folder.ts";
import { ENTRY_FILE, type FolderEntry, entryIn } from "./run-entries.ts";

const MAX_DEPTH = 12;
/** A run folder has one of these at least, and one of them changes whenever the run does. */
const MARKS = new Set([ENTRY_FILE, "summary.json", "loop.json", RUN_FOLDER_MARK]);
/** Large folders that hold no runs. */
const SKIPPED = new Set([RUN_FOLDER_MARK, ".git", ".venv", ".cache", "node_modules", "__pycache__"]);
const RUN_PARTS = new Set(["traces", "report", "steps", "results", "final", "suite", "kept", "original"]);

export interface FoundRun {
  entry: FolderEntry;
  files: ConfinedFolder;
  /** When one of its documents last changed, in microseconds. */
  revision: number;
}

/** Finds the run folders in or below a folder. It follows no link, and parses again only what has changed. */
export class RunFinder {
  readonly #root: string;
  #known = new Map<string, FoundRun>();

  constructor(root: string) {
    this.#root = root;
  }

  /** Oldest first. Of several copies of a run, the one that ended last counts. */
  async scan(): Promise<FoundRun[]> {
    const [known, byId] = [new Map<string, FoundRun>(), new Map<string, FoundRun>()];
    const real = await realpath(this.#root).catch(() => this.#root);
    for await (const run of this.#runsBelow(this.#root, real, 0)) {
      const { id, ended_at, folder } = run.entry;
      known.set(folder, run);
      const copy = byId.get(id)?.entry;
      if (!copy || (ended_at ?? "") > (copy.ended_at ?? "")) byId.set(id, run);
    }
    this.#known = known;
    return [...byId.values()].sort(
      ({ entry: a }, { entry: b }) => compareText(a.created_at, b.created_at) || compareText(a.id, b.id),
    );
  }

  async #read(folder: string, files: ConfinedFolder, marks: string[]): Promise<FoundRun | undefined> {
    const found = await Promise.all(marks.map((name) => files.locate(name)));
    const revision = Math.floor(1000 * Math.max(...found.map((file) => file?.stats.ctimeMs ?? 0)));
    const earlier = this.#known.get(folder);
    if (earlier?.revision === revision) return earlier;
    const entry = await entryIn(files);
    return entry && { entry: { ...entry, folder }, files, revision };
  }

  async *#runsBelow(folder: string, real: string, depth: number): AsyncGenerator<FoundRun> {
    // A folder may be unreadable, or have just been deleted.
    const children = await readdir(real, { withFileTypes: true }).catch(() => []);
    const marks = children.flatMap(({ name }) => (MARKS.has(name) ? name : []));
    const own = marks.length > 0 && (await this.#read(folder, new ConfinedFolder(real), marks));
    if (own) yield own;
    for (const child of depth < MAX_DEPTH ? children : []) {
      const { name } = child;
      if (!child.isDirectory() || SKIPPED.has(name) || (own && RUN_PARTS.has(name))) continue;
      yield* this.#runsBelow(join(folder, name), join(real, name), depth + 1);
    }
  }
}

export async function findRunFolders(root: string): Promise<FolderEntry[]> {
  return (await new RunFinder(root).scan()).map(({ entry }) => entry);
}
