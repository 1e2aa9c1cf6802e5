import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

interface Move {
  from: string;
  to: string;
}

/** The script that renames the files. It skips a move whose source is gone: an earlier process, which may still be running, has made it. */
const MOVER = `
const fs = require("node:fs"), path = require("node:path");
const { moves, journal } = JSON.parse(fs.readFileSync(0, "utf8"));
const find = (file) => { try { return fs.lstatSync(file); } catch { return null; } };
try {
  for (const { from, to } of moves) {
    if (!find(from)?.isFile()) continue;
    fs.mkdirSync(path.dirname(to), { recursive: true });
    if (find(to)?.isDirectory()) fs.rmSync(to, { recursive: true });
    try { fs.renameSync(from, to); } catch (error) { if (find(from)) throw error; }
  }
  // Rename the journal before deleting it, so that recovery never finds a half-deleted one.
  const trash = path.join(path.dirname(journal), ".evalfarm-staging-" + process.pid);
  if (find(journal)) fs.renameSync(journal, trash);
  fs.rmSync(trash, { recursive: true, force: true });
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}`;

/** Makes the moves and removes the journal in a detached process, which finishes even if our process group is killed. */
export async function moveAll(moves: readonly Move[], journal: string): Promise<void> {
  const mover = spawn(process.execPath, ["--eval", MOVER], {
    detached: true,
    stdio: ["pipe", "ignore", "pipe"],
  });
  mover.stdin.end(JSON.stringify({ moves, journal }));
  const [stderr, [code]] = await Promise.all([text(mover.stderr), once(mover, "close")]);
  if (code !== 0) throw new Error(stderr.trim() || "the process that moves the files was killed");
}
