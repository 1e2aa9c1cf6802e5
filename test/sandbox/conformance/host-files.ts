import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { folderWith, newFolder } from "../support/folders.ts";
import { sh } from "../support/job.ts";
import { IS_ROOT, newOwner, openOwner } from "../support/owner.ts";
import type { Target } from "./target.ts";

export function mounts(target: Target) {
  test("shows folders and files read-only, wherever they are put", async () => {
    const source = folderWith({ "model.bin": "weights" });
    chmodSync(source, 0o777);
    const places = [
      { source, target: "/data" },
      { source, target: "/home/sandbox/.cache/model" },
      { source: join(source, "model.bin"), target: join(source, "model.bin") },
    ];
    const script = `cat /data/model.bin ~/.cache/model/model.bin ${source}/model.bin; touch /data/new`;
    expect(await target.owner.run(sh(script, { mounts: places }))).toMatchObject({
      stdout: "weights".repeat(3),
      stderr: expect.stringContaining("Read-only file system"),
    });
  });

  test("does not have the host root's access to files", async () => {
    const source = folderWith({ secret: "secret" });
    chmodSync(join(source, "secret"), IS_ROOT ? 0o660 : 0);
    const result = await target.owner.run(sh("cat /data/secret", { mounts: [{ source, target: "/data" }] }));
    expect(result).toMatchObject({ stdout: "", stderr: expect.stringContaining("Permission denied") });
  });

  test("hides masks, by whichever name they or the mount are given", async () => {
    const source = folderWith({ "cases.jsonl": "secret", "graders/a/b.py": "secret", "open/data": "open" });
    const alias = join(newFolder(), "alias");
    symlinkSync(source, alias);
    const masks = [
      `${alias}/cases.jsonl`,
      `${source}/graders`,
      `${source}/graders/a/b.py`,
      `${source}/absent`,
    ];
    const places = [
      { source: alias, target: "/data" },
      { source: `${source}/graders`, target: "/graders" },
    ];
    const script = "find /data /graders -type f -exec cat {} +; ! touch /data/graders/new 2>/dev/null";
    expect(await target.owner.output(sh(script, { mounts: places, masks }))).toBe("open");
  });

  test("refuses a target with a NUL, which would end it early", async () => {
    const places = [{ source: folderWith({}), target: "/data\0--bind" }];
    await expect(target.owner.run(sh(":", { mounts: places }))).rejects.toThrow("has a NUL");
  });

  test("mounts inside a mount, by way of a link there", async () => {
    const outer = folderWith({ "v2/model": "" });
    symlinkSync("v2", join(outer, "latest"));
    const places = [
      { source: outer, target: "/data" },
      { source: join(folderWith({ model: "weights" }), "model"), target: "/data/latest/model" },
    ];
    expect(await target.owner.output(sh("cat /data/v2/model", { mounts: places }))).toBe("weights");
  });

  test("mounts nothing inside a snapshot, whose links could lead anywhere", async () => {
    const context = { "/context/docs": { out: { link: "/tmp" } }, "/context/docs/out/new": {} };
    await expect(target.owner.run({ command: ["true"], context })).rejects.toMatchObject({
      isUserError: true,
      message: expect.stringContaining("already uses /context/docs."),
    });
  });

  test("rejects a mount that is not there", async () => {
    const run = target.owner.run({
      command: ["true"],
      mounts: [{ source: "/no/such/data", target: "/data" }],
    });
    await expect(run).rejects.toMatchObject({
      isUserError: true,
      message: expect.stringContaining("/no/such/data"),
    });
  });
}

export function hostImage(target: Target) {
  const withEnv = (env: Record<string, string>) => ({
    ...target.options,
    env: { ...target.options.env, ...env },
  });

  test("runs the pinned interpreters by their names", async () => {
    const pin = await target.owner.call("pin", "host");
    const script = `python3 -c 'import sys, ssl, sqlite3; print(sys.executable, sys.version.split()[0])'
      node -p '[process.execPath, process.versions.node, os.userInfo().username].join(" ")'`;
    const [pythonPath, pythonVersion, path, version, user] = (await target.owner.output(sh(script))).split(
      /\s/,
    );
    expect(pin).toEqual({
      kind: "host",
      python: { path: pythonPath, version: pythonVersion },
      node: { path, version },
    });
    expect(user).toBe("sandbox");
  });

  test("rejects a pin of other interpreters", async () => {
    const image = {
      kind: "host",
      python: { path: "/usr/bin/python3", version: "2.0.0" },
      node: null,
    } as const;
    await expect(target.owner.run({ command: ["true"], image })).rejects.toThrow("Python 2.0.0");
  });

  test("hides masks beneath /usr", async () => {
    const job = sh("ls -A /usr/share; cat /usr/bin/yes /bin/yes", { masks: ["/usr/share", "/usr/bin/yes"] });
    expect(await target.owner.output(job)).toBe("");
  });

  test("runs a venv whose interpreter is a link in a folder that is not shown", async () => {
    const [links, venv] = [mkdtempSync("/var/tmp/links-"), join(newFolder(), ".venv")];
    onTestFinished(() => rmSync(links, { recursive: true }));
    chmodSync(links, 0o755);
    execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", venv]);
    symlinkSync("/usr/bin/python3", join(links, "python3"));
    execFileSync("ln", ["-sf", join(links, "python3"), join(venv, "bin/python3")]);
    const owner = await openOwner(target.driver, "host", withEnv({ PATH: `${venv}/bin:/usr/bin:/bin` }));
    expect(await owner.output(sh(`${venv}/bin/python3 -c 'print(7)'`))).toBe("7\n");
  });

  test("runs a venv from inside a masked folder, and shows nothing else of it", async () => {
    const project = folderWith({ "eval/cases.jsonl": "secret" });
    const venv = join(project, "eval/.venv");
    execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", venv]);
    const install =
      "import sysconfig; open(sysconfig.get_path('purelib') + '/extra.py', 'w').write('print(7)')";
    execFileSync(join(venv, "bin/python3"), ["-c", install]);
    const owner = await openOwner(target.driver, "host", withEnv({ PATH: `${venv}/bin:/usr/bin:/bin` }));

    const script = `python3 -c 'import extra'; ls -A ${project}/eval`;
    expect(await owner.output(sh(script))).toBe("7\n.venv\n");
    const masked = { mounts: [{ source: project, target: project }], masks: [join(project, "eval")] };
    expect(await owner.output(sh(script, masked))).toBe("7\n.venv\n");
  });

  test("runs an interpreter that is reached through a link inside a mount", async () => {
    // Not in /tmp, where the sandbox's own would cover the link in Docker's image.
    const project = newFolder(0o755, "/var/tmp");
    execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", join(project, "venv")]);
    symlinkSync("venv", join(project, "current"));
    const PATH = `${project}/current/bin:/usr/bin:/bin`;
    const owner = await openOwner(target.driver, "host", withEnv({ PATH }));
    const job = sh("command -v python3", { mounts: [{ source: project, target: project }] });
    expect(await owner.output(job)).toBe(`${project}/current/bin/python3\n`);
  });

  test("takes only the interpreter from a home folder, and does without one that is absent", async () => {
    const home = folderWith({
      "bin/deploy": "secret",
      "lib/key": "secret",
      "bin/node": "#!/bin/sh\nexit 127",
    });
    copyFileSync("/usr/bin/python3", join(home, "bin/python3"));
    const owner = newOwner(withEnv({ HOME: home, PATH: `${home}/bin:/usr/bin:/bin` }));
    await owner.call("open", target.driver);
    expect(await owner.call("pin", "host")).toMatchObject({
      python: { path: `${home}/bin/python3` },
      node: null,
    });
    expect(await owner.output(sh(`python3 -c 'import json'; find ${home} -type f`))).toBe(
      `${home}/bin/python3\n`,
    );
  });
}
