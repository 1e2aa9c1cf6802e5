import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

const made: string[] = [];

/** By default in /tmp itself, which every user can reach. */
export function newFolder(mode = 0o755, parent = "/tmp") {
  const folder = realpathSync(mkdtempSync(join(parent, "evalfarm-test-")));
  chmodSync(folder, mode);
  made.push(folder);
  return folder;
}

/** Text that starts with `#!` is executable. */
export function folderWith(files: Record<string, string>) {
  const folder = newFolder();
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  }
  return folder;
}

export function removeFolders() {
  for (const folder of made.splice(0)) rmSync(folder, { recursive: true, force: true });
}
