import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { newFolder, removeFolders } from "./support/folders.ts";

afterAll(removeFolders);

const HIERARCHIES = join(import.meta.dirname, "../../packages/sandbox/src/bubblewrap/hierarchies.ts");

// Plain files stand in for the cgroup, since a machine with version 1 has no controllers to delegate in version 2.
test("a delegated cgroup is emptied of npx's processes, but not of a terminal's shell or a stranger", () => {
  const folder = newFolder();
  const source = `import { appendFileSync } from "node:fs";
import { delegateControllers } from ${JSON.stringify(HIERARCHIES)};
appendFileSync("cgroup.procs", process.pid + "\\n");
delegateControllers({ version: 2, folder: ".", controllers: ["memory", "pids"] });`;
  writeFileSync(join(folder, "main.ts"), source);
  execFileSync("bash", ["scripts/build.sh", join(folder, "main.ts"), join(folder, "main.mjs")]);

  const moved = (script: string) => {
    const cwd = newFolder();
    const env = { ...process.env, MAIN: join(folder, "main.mjs") };
    execFileSync("setsid", ["--wait", "sh", "-ec", script], { cwd, env });
    const leaf = join(cwd, "evalfarm/cgroup.procs");
    return existsSync(leaf) && readFileSync(leaf, "utf8") === readFileSync(join(cwd, "cgroup.procs"), "utf8");
  };
  expect(moved(`npx --call 'echo $PPID >cgroup.procs; echo $$ >>cgroup.procs; node "$MAIN"; true'`)).toBe(
    true,
  );
  expect(moved(`echo $$ >cgroup.procs; setsid --wait node "$MAIN"; true`)).toBe(false);
  expect(moved(`sleep 60 >/dev/null 2>&1 & echo $! >cgroup.procs; node "$MAIN"; kill $!`)).toBe(false);
});
