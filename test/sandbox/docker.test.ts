import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { createServer as createTcpServer } from "node:net";
import { GATEWAY_PORT } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import { describe, expect, onTestFinished, test } from "vitest";
import { BLIND_ENGINE, ENGINE, REDIS_IMAGE, TEST_IMAGE } from "../support/engines.ts";
import { folderWith, newFolder } from "./support/folders.ts";
import { sh } from "./support/job.ts";
import { buildOwnerProgram, newOwner, openOwner } from "./support/owner.ts";
import { forwardTo, listen, tcpProxy } from "./support/proxy.ts";
import { containersOf, docker, newSleeper, volumesOf } from "./support/traces.ts";
import { until } from "../support/until.ts";

buildOwnerProgram();

const open = (image: string, DOCKER_HOST = ENGINE) => openOwner("docker", image, { env: { DOCKER_HOST } });

/** An image of a static busybox and what `prepare` adds, removed after the test. */
function busyboxImage(prepare: string, changes: string[] = []) {
  const name = `evalfarm-test-${randomUUID()}`;
  const script = `mkdir bin; cp "$(command -v busybox)" bin; ${prepare}; tar -c .`;
  const tar = execFileSync("sh", ["-ec", script], { cwd: newFolder(), maxBuffer: 64 * MIB });
  docker(ENGINE, ["import", ...changes.flatMap((change) => ["--change", change]), "-", name], tar);
  onTestFinished(() => void docker(ENGINE, ["rmi", name]));
  return name;
}

describe("images", () => {
  test("keeps an image's ENV, and overrides its ENTRYPOINT, CMD, USER, VOLUME and folders", async () => {
    const changes = [
      "ENV PATH=/tools:/bin OWN=a=b",
      'ENTRYPOINT ["/no/entry"]',
      'CMD ["x"]',
      "USER 0",
      "VOLUME /db",
    ];
    const prepare = `mkdir tools workspace tmp db; ln -s busybox bin/sh
      for applet in cp id head wc touch; do ln -s /bin/busybox tools/$applet; done`;
    const owner = await open(busyboxImage(prepare, changes));
    const script =
      'echo "$PATH $OWN $# $(id -u)"; touch new /tmp/new; head -c 5000000 /dev/zero >/db/f; wc -c </db/f';
    const { stdout, stderr } = await owner.run(sh(script, { writable: true, caps: { disk: MIB } }));
    expect(stdout).toBe(`/tools:/bin a=b 0 65534\n${MIB}\n`);
    expect(stderr).not.toContain("touch");
  });

  test("needs a shell and tar only for files, and never blames the command for their lack", async () => {
    const command = ["/bin/busybox", "cat", "-", "a"];
    const job = { command, stdin: "in ", workspace: { a: "file" } };
    const bare = await open(busyboxImage("true"));
    expect(await bare.output(job)).toBe("in file");
    const ask = ["/bin/busybox", "nc", "127.0.0.1", String(GATEWAY_PORT)];
    expect(await bare.output({ command: [...ask, "-e", "/bin/busybox", "true"], gateway: true })).toBe("");
    await expect(bare.run({ ...job, writable: true })).rejects.toThrow("needs /bin/sh");

    const withLibraries = "for f in /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*'); do install -D $f .$f; done";
    const shellOnly = await open(busyboxImage(withLibraries));
    await expect(shellOnly.run({ ...job, collect: {} })).rejects.toThrow("has no tar");
  });

  test("moves files with busybox, even after a command that used up its processes", async () => {
    const script = "cat - /evalfarm/in/a b >/evalfarm/out/all; rm b; while :; do sleep 60 & done";
    const files = {
      stdin: "1",
      inputs: { a: "2" },
      workspace: { b: "3" },
      writable: true,
      collect: { workspace: true },
    };
    const result = await (await open(REDIS_IMAGE)).run(sh(script, { ...files, caps: { pids: 8 } }));
    expect(result.stderr).toContain("can't fork");
    expect(result.collected).toMatchObject({ outputs: [{ content: Buffer.from("123") }], workspace: [] });
  });

  test("says why a pull failed, and refuses a pin that it cannot have", async () => {
    const registry = await listen(createServer((_request, response) => response.writeHead(404).end()));
    const name = `127.0.0.1:${registry.port}/absent:1`;
    const owner = await open(TEST_IMAGE);
    const failure = { isUserError: true, message: expect.stringContaining(`docker pull ${name}`) };
    await expect(owner.call("pin", name)).rejects.toMatchObject(failure);
    await expect(owner.call("pin", "../info?")).rejects.toThrow("not an image's name");
    const image = { kind: "named", name, id: `sha256:${"0".repeat(64)}` } as const;
    await expect(owner.run({ command: ["true"], image })).rejects.toMatchObject(failure);
  });
});

describe("a blind engine", () => {
  test("really cannot see our files", async () => {
    const owner = await open(TEST_IMAGE, BLIND_ENGINE);
    for (const source of [import.meta.dirname, folderWith({ a: "a" })]) {
      const run = owner.run({ command: ["true"], mounts: [{ source, target: "/data" }] });
      await expect(run).rejects.toThrow("does not exist");
    }
  });

  test("has no host image", async () => {
    const venv = newFolder();
    execFileSync("/usr/bin/python3", ["-m", "venv", "--without-pip", venv]);
    const owner = newOwner({ env: { DOCKER_HOST: BLIND_ENGINE, PATH: `${venv}/bin:/usr/bin:/bin` } });
    await owner.call("open", "docker");
    await expect(owner.call("pin", "host")).rejects.toMatchObject({
      isUserError: true,
      message: expect.stringContaining("Name an image"),
    });
  });
});

describe("faults", () => {
  test.for([["rm", "--force"], ["stop"]])("rejects after docker %s", async (action) => {
    const owner = await open(TEST_IMAGE);
    const sleeper = newSleeper();
    const run = expect(owner.run({ command: sleeper.command })).rejects.toThrow("from outside");
    await sleeper.started();
    docker(ENGINE, [...action, ...containersOf(owner, ENGINE)]);
    await run;
  });

  test("rejects when the connection to the engine breaks, and then carries on", async () => {
    const proxy = await tcpProxy(ENGINE);
    const owner = await open(TEST_IMAGE, `tcp://127.0.0.1:${proxy.port}`);
    const sleeper = newSleeper();
    const run = expect(owner.run({ command: sleeper.command })).rejects.toThrow();
    await sleeper.started();
    proxy.cut();
    await run;
    await owner.output({ command: ["true"] });
    await owner.stop();
    expect(sleeper.pids()).toEqual([]);
  });

  test("rejects an unknown runtime", async () => {
    await expect((await open(TEST_IMAGE)).run({ command: ["true"], runtime: "absent" })).rejects.toThrow(
      "absent",
    );
  });

  test("rejects where the workspace alone overflows the memory cap", async () => {
    const job = {
      command: ["true"],
      workspace: { big: "x".repeat(40 * MIB) },
      writable: true,
      caps: { memory: 32 * MIB },
    };
    await expect((await open(TEST_IMAGE)).run(job)).rejects.toThrow("raise `memory`");
  });

  test.for(["workspace", "hosts file"])("fills the pruned volume of the %s again", async (pruned) => {
    const owner = await open(TEST_IMAGE);
    await owner.output(sh(":"));
    const earlier = new Set(volumesOf(owner, ENGINE));
    const job = sh("grep -q localhost /etc/hosts && cat a", { workspace: { a: "kept" } });
    await owner.output(job);
    // The container is removed after the result is given, and holds its volumes until then.
    await until(() => {
      const left = volumesOf(owner, ENGINE).filter((name) => earlier.has(name) === (pruned === "hosts file"));
      if (left.length > 0) docker(ENGINE, ["volume", "rm", ...left]);
      expect(left).toEqual([]);
    });
    expect(await owner.output(job)).toBe("kept");
  });

  test("recovers when its image and its volumes are pruned together", async () => {
    const [image, archive] = [busyboxImage("ln -s busybox bin/sh"), `${newFolder()}/image.tar`];
    const owner = await open(image);
    await owner.output(sh(":"));
    docker(ENGINE, ["save", "--output", archive, image]);
    await until(() => expect(containersOf(owner, ENGINE)).toEqual([]));
    docker(ENGINE, ["rmi", image]);
    await expect(owner.output(sh(":"))).rejects.toThrow(/no such image/i);
    docker(ENGINE, ["volume", "rm", ...volumesOf(owner, ENGINE)]);
    docker(ENGINE, ["load", "--input", archive]);
    expect(await owner.output(sh("echo back"))).toBe("back\n");
  });

  test("loses no output behind a proxy that drops a half-closed connection, as socat does", async () => {
    const { port } = await listen(createTcpServer(forwardTo(ENGINE)));
    const owner = await open(TEST_IMAGE, `tcp://127.0.0.1:${port}`);
    expect(await owner.output(sh("sleep 0.3; echo late", { stdin: "small" }))).toBe("late\n");
  });
});
