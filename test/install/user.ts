import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect } from "vitest";

export const CHECKOUT = join(import.meta.dirname, "../..");
const NOBODY = 65534;
const user = process.getuid!() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
export const home = mkdtempSync(join(tmpdir(), "eval-install-"));
export const output = (line: string) =>
  execFileSync("sh", ["-c", line], { cwd: CHECKOUT, encoding: "utf8" }).trim();

/** Nothing of the checkout, or of the npm that runs this test, but where packages come from. */
const env = {
  HOME: home,
  PATH: process.env
    .PATH!.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
  NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS,
  npm_config_registry: output("npm config get registry"),
  npm_config_audit: "false",
  npm_config_prefer_offline: "true",
};

/** Runs a command in a folder of `home`, as a user who is not root. */
export function shell(folder: string, line: string, status = 0) {
  const done = spawnSync("sh", ["-ec", `mkdir -p ${folder}; cd ${folder}; ${line}`], {
    cwd: home,
    env,
    encoding: "utf8",
    ...user,
  });
  expect(done.status, `${line}\n${done.stdout}${done.stderr}`).toBe(status);
  return done.stdout.trim();
}

// `source` is a git repository of the checkout's files.
beforeAll(() => {
  mkdirSync(join(home, "source"));
  const files = output("git ls-files --cached --others --exclude-standard").split("\n");
  const deleted = output("git ls-files --deleted").split("\n");
  for (const file of files.filter((name) => !deleted.includes(name))) {
    cpSync(join(CHECKOUT, file), join(home, "source", file));
  }
  if (user) execFileSync("chown", ["-R", `${NOBODY}:${NOBODY}`, home]);
  shell(
    "source",
    "git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm test",
  );
}, 600_000);

afterAll(() => rmSync(home, { recursive: true, force: true }), 120_000);
