import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { CHECKOUT, home, output, shell } from "./user.ts";

const TARBALL = join(home, `evalfarm-${manifest.version}.tgz`);

beforeAll(() => {
  output(`npm pack --loglevel=error --pack-destination ${home} && chmod a+r ${TARBALL}`);
  shell("project", `echo '{"type": "module"}' >package.json; npm install ${TARBALL} @types/node@20`);
}, 600_000);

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
  shell(".", `npm install --global --prefix prefix ${TARBALL}`);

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

test("a project gets the command, the library, its types and the config's schema", () => {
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
