import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };

const CHECKOUT = join(import.meta.dirname, "../..");
const NOBODY = 65534;
const user = process.getuid!() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
const home = mkdtempSync(join(tmpdir(), "eval-install-"));
const output = (line: string) => execFileSync("sh", ["-c", line], { cwd: CHECKOUT, encoding: "utf8" }).trim();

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

function shell(folder: string, line: string, status = 0) {
  const done = spawnSync("sh", ["-ec", `mkdir -p ${folder}; cd ${folder}; ${line}`], {
    cwd: home,
    env,
    encoding: "utf8",
    ...user,
  });
  expect(done.status, `${line}\n${done.stdout}${done.stderr}`).toBe(status);
  return done.stdout.trim();
}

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
  shell(
    "project",
    `echo '{"type": "module"}' >package.json; npm install git+file://${home}/source @types/node@20`,
  );
}, 600_000);

afterAll(() => rmSync(home, { recursive: true, force: true }), 120_000);

test("npx in a clone says what to run until it is built, and then does not build it again", () => {
  shell(".", "git clone -q source clone");
  expect(shell("clone", "npx evalfarm --version 2>&1", 2)).toContain("Run `npm ci` in");

  // With this stand-in for the bundler, a build would fail.
  shell(
    "clone",
    "cp -R ../project/node_modules ../project/node_modules/evalfarm/dist .; mkdir node_modules/esbuild",
  );
  shell("clone", "rm -r node_modules/evalfarm node_modules/.bin/evalfarm");
  expect(shell("clone", "npx evalfarm --version")).toBe(manifest.version);
});

test("installed globally from a tarball, it runs a sweep and a climb for a user who is not root", () => {
  expect(shell(".", "id -u")).not.toBe("0");
  // npm installs a git URL by packing it, so these are the files of `npm pack`.
  shell(".", "cp -R project/node_modules/evalfarm package; tar -czf evalfarm.tgz package; rm -r package");
  shell(".", "npm install --global --prefix prefix ./evalfarm.tgz");

  const [installed, command] = ["../prefix/lib/node_modules/evalfarm", "../prefix/bin/evalfarm"];
  shell("global", `cp -R ${installed}/examples/triage-climb .`);
  expect(shell("global", `grep -A1 '> bullmq/LICENSE' ${installed}/dist/LICENCES.txt`)).toContain("MIT");
  const run = (args: string) => JSON.parse(shell("global", `${command} ${args} --driver bubblewrap --json`));
  expect(run("hillclimb-run triage-climb/hillclimb.toml --output climb")).toMatchObject({
    recommendation: "merge",
  });
  shell("global", `${command} verify climb; ${command} eval-init new --kind classification`);
  expect(run("sweep new/eval.toml --output first")).toMatchObject({ status: "complete" });
});

test("installed from a git URL, it gives a project the command, the library, its types and the config's schema", () => {
  shell(
    "project",
    "cp -R node_modules/evalfarm/examples/quickstart node_modules/evalfarm/examples/library/* .",
  );
  shell("project", "npx evalfarm sweep quickstart/sweep.toml --output sweep --driver bubblewrap --repeats 1");
  const { reason } = JSON.parse(shell("project", "npx evalfarm diff sweep#small sweep#large --json"));
  expect(shell("project", "node gate.mjs sweep#small sweep#large || true").split("\n")[0]).toBe(reason);
  expect(shell("project", `node -p 'require("evalfarm/config.schema.json").properties.repeats.type'`)).toBe(
    "integer",
  );

  const program = `import { type Diff, connect, diff, readResult } from "evalfarm";
    const change: Diff = diff(await readResult("a"), await readResult("b"), { rules: "strict" });
    // @ts-expect-error
    const delta: string = change.comparison.delta;
    // @ts-expect-error
    diff(await readResult("a"), await readResult("b"), { rules: "lax" });
    // @ts-expect-error
    const status: number = (await connect({ url: "u", token: "t" }).ended("id")).state.status;`;
  writeFileSync(join(home, "project/use.ts"), program);
  const flags = [
    "--strict",
    "--noEmit",
    "--module",
    "nodenext",
    "--target",
    "es2023",
    "--types",
    "node",
    "use.ts",
  ];
  const checked = spawnSync(join(CHECKOUT, "node_modules/.bin/tsc"), flags, {
    cwd: join(home, "project"),
    encoding: "utf8",
  });
  expect([checked.status, checked.stdout]).toEqual([0, ""]);
});
