import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { Server } from "node:net";
import { join } from "node:path";
import { GATEWAY_PORT } from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";
import { describe, expect, test } from "vitest";
import { processorOf } from "../../packages/sandbox/src/native/executable.ts";
import { listenForParent } from "../../packages/sandbox/src/native/programs.ts";
import { engineProxy } from "../support/engine-proxy.ts";
import { BLIND_ENGINE, ENGINE, TEST_IMAGE } from "../support/engines.ts";
import { sharedRelay } from "./conformance/gateway.ts";
import { newFolder } from "./support/folders.ts";
import { ASK_GATEWAY, python } from "./support/job.ts";
import { buildOwnerProgram, newOwner, openOwner } from "./support/owner.ts";
import { docker, relaysOf } from "./support/traces.ts";

buildOwnerProgram();

const ask = python(ASK_GATEWAY, { gateway: "ours" });

describe("blind Docker", () => sharedRelay(BLIND_ENGINE));

describe("an engine on another machine", () => {
  const DESKTOP = { OperatingSystem: "Docker Desktop", KernelVersion: "6.10-linuxkit", MemTotal: 3 * GIB };
  const AS_A_MAC = `--import=data:text/javascript,Object.defineProperty(process,'platform',{value:'darwin'})`;
  const otherProcessor = process.arch === "arm64" ? "x86_64" : "aarch64";

  test.for([
    { from: "a Mac", info: {}, env: { NODE_OPTIONS: AS_A_MAC }, reason: "darwin" },
    { from: "another processor", info: { Architecture: otherProcessor }, env: {}, reason: otherProcessor },
  ])("gets none of the programs of $from, and relays from a named image", async ({ info, env, reason }) => {
    const local = await openOwner("docker", TEST_IMAGE, { env: { DOCKER_HOST: ENGINE } });
    await local.output(ask);
    const withNode = docker(ENGINE, ["inspect", "--format", "{{.Image}}", ...relaysOf(local, ENGINE)]);

    const proxy = await engineProxy(join(newFolder(), "engine.sock"));
    proxy.info = { ...DESKTOP, NCPU: 1, ...info };
    const open = async (more = {}) => {
      const owner = newOwner({ env: { DOCKER_HOST: proxy.host, ...env, ...more } });
      expect((await owner.call("open", "docker")).machine).toEqual({ memory: 3 * GIB, cpus: 1 });
      await owner.call("pin", TEST_IMAGE);
      return owner;
    };
    const offline = await open();
    await expect(offline.call("pin", "host")).rejects.toThrow(reason);
    await expect(offline.run(ask)).rejects.toThrow(/pull the image node:22-slim.*EVALFARM_RELAY_IMAGE/s);
    await offline.stop();
    const given = await open({ EVALFARM_RELAY_IMAGE: withNode });
    expect(await given.output(ask)).toBe("ours\n");
    await given.stop();
  });

  test("is not what a local engine is taken for", async () => {
    expect((await newOwner({ env: { DOCKER_HOST: ENGINE } }).call("open", "docker")).machine).toBeUndefined();
  });
});

describe("bubblewrap", () => {
  test("gets its listener from a program that needs no Node", async () => {
    const program = join(newFolder(), "listen");
    writeFileSync(program, listenForParent(processorOf(process.arch)!, 3), { mode: 0o755 });
    const child = spawn("bwrap", ["--unshare-net", "--dev-bind", "/", "/", program], {
      stdio: ["ignore", "ignore", "inherit", "ipc"],
    });
    const [[, server], [code]] = await Promise.all([once(child, "message"), once(child, "exit")]);
    expect(server).toBeInstanceOf(Server);
    expect([code, server.address()]).toMatchObject([0, { address: "127.0.0.1", port: GATEWAY_PORT }]);
    server.close();
  });

  test("has the gateway even if no program can run from its temp folder", async () => {
    const bwrap = execFileSync("sh", ["-c", "command -v bwrap"], { encoding: "utf8" }).trim();
    const folder = newFolder();
    const script = `#!/bin/sh\nchmod a-x $(find ${folder} -name listen) 2>/dev/null\nexec ${bwrap} "$@"`;
    writeFileSync(join(folder, "bwrap"), script, { mode: 0o755 });
    const env = { TMPDIR: folder, PATH: `${folder}:/usr/bin:/bin` };
    expect(await (await openOwner("bubblewrap", "host", { env })).output(ask)).toBe("ours\n");
    expect(execFileSync("find", [folder, "-name", "listen", "!", "-executable"]).length).toBeGreaterThan(0);
  });
});
