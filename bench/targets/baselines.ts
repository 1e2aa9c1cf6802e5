import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Docker from "dockerode";
import { PROMPTFOO, promptfooEnv } from "../../test/support/promptfoo.ts";
import { startMock } from "../prompts/mock.ts";
import { secondsOf } from "./figure.ts";
import { newFolder, run } from "./sweep.ts";

export const AT_A_TIME = 4;

/** Commands a second, as `xargs` starts them. */
async function loopRate(count: number, command: string): Promise<number> {
  const script = `seq ${count} | xargs -P ${AT_A_TIME} -I {} ${command} >/dev/null`;
  return count / (await secondsOf(() => run("sh", ["-ec", script])));
}

export function dockerLoopRate(count: number, image: string): Promise<number> {
  return loopRate(count, `docker run --rm --network none ${image} echo ok`);
}

/** The least that the engine can do for a fresh container: no network, limits, mounts or output. */
export async function dockerApiLoopRate(count: number, Image: string): Promise<number> {
  const docker = new Docker();
  const HostConfig = { NetworkMode: "none", IpcMode: "none", LogConfig: { Type: "none", Config: {} } };
  let started = 0;
  async function loop(): Promise<void> {
    while (started++ < count) {
      const container = await docker.createContainer({
        Image,
        Cmd: ["echo", "ok"],
        NetworkDisabled: true,
        HostConfig,
      });
      await container.start();
      await container.wait();
      await container.remove();
    }
  }
  return count / (await secondsOf(() => Promise.all(Array.from({ length: AT_A_TIME }, loop))));
}

export function bubblewrapLoopRate(count: number): Promise<number> {
  const mounts = "--ro-bind / / --proc /proc --dev /dev --tmpfs /tmp";
  return loopRate(count, `bwrap --unshare-all --die-with-parent ${mounts} echo ok`);
}

/** The same cases and check as our sweep's, with no sandbox. */
export async function promptfooRate(count: number): Promise<number> {
  const cwd = newFolder();
  const config = {
    prompts: ["{{input}}"],
    providers: ["exec: sh app.sh"],
    defaultTest: { assert: [{ type: "equals", value: "ok" }] },
    tests: Array.from({ length: count }, (_, n) => ({ vars: { input: `case ${n}` } })),
  };
  writeFileSync(join(cwd, "app.sh"), "echo ok");
  writeFileSync(join(cwd, "config.json"), JSON.stringify(config));
  const proxy = await startMock(0);
  const env = { ...process.env, ...promptfooEnv(cwd, proxy.url) };
  const flags = ["--no-cache", "--no-table", "--no-progress-bar", "-j", String(AT_A_TIME), "-o", "out.json"];
  const seconds = await secondsOf(() =>
    run(PROMPTFOO, ["eval", "-c", "config.json", ...flags], { cwd, env }),
  ).finally(() => proxy.close());
  const { results } = JSON.parse(readFileSync(join(cwd, "out.json"), "utf8")) as {
    results: { stats: { successes: number } };
  };
  if (results.stats.successes !== count) throw new Error("Not every one of promptfoo's tests passed");
  return count / seconds;
}
