import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { newOwner, openOwner } from "../support/owner.ts";
import { sandboxesOf, docker, resourcesOf, newSleeper } from "../support/traces.ts";
import type { Target } from "./target.ts";

const parentOf = (pid: number) =>
  Number(/^PPid:\t(\d+)$/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]);

export function lifecycle(target: Target) {
  test("rejects with the signal's reason once an aborted sandbox is gone", async () => {
    const sleeper = newSleeper();
    const run = expect(target.owner.call("run", { command: sleeper.command }, true)).rejects.toThrow(
      "enough",
    );
    await sleeper.started();
    await target.owner.call("abort", "enough");
    await run;
    expect(sleeper.pids()).toEqual([]);
  });

  test("can be aborted at any moment of its set-up", async () => {
    const sleeper = newSleeper();
    for (const ms of [0, 2, 5, 10, 25, 50, 100]) {
      const run = expect(target.owner.call("run", { command: sleeper.command }, true)).rejects.toThrow(
        "early",
      );
      await new Promise((resolve) => setTimeout(resolve, ms));
      await target.owner.call("abort", "early");
      await run;
    }
    expect(sleeper.pids()).toEqual([]);
    if (target.engine) expect(sandboxesOf(target.owner, target.engine)).toEqual([]);
  });

  test("is not reached by Ctrl-C in its owner's terminal", async () => {
    const sleeper = newSleeper();
    const run = expect(target.owner.call("run", { command: sleeper.command }, true)).rejects.toThrow(
      "still ran",
    );
    await sleeper.started();
    process.kill(-target.owner.process.pid!, "SIGINT");
    await target.owner.output({ command: ["true"] });
    expect(sleeper.pids()).toHaveLength(1);
    await target.owner.call("abort", "still ran");
    await run;
  });

  test("rejects where the sandbox is killed from outside", async () => {
    const sleeper = newSleeper();
    const run = expect(target.owner.run({ command: sleeper.command })).rejects.toThrow("from outside");
    await sleeper.started();
    if (target.engine) docker(target.engine, ["kill", ...sandboxesOf(target.owner, target.engine)]);
    else process.kill(parentOf(sleeper.pids()[0]!), "SIGKILL");
    await run;
  });

  test("kills what runs and leaves nothing when closed", async () => {
    const owner = await openOwner(target.driver, target.image, target.options);
    const sleeper = newSleeper();
    const run = expect(owner.run({ command: sleeper.command, workspace: { a: "a" } })).rejects.toThrow(
      "closed",
    );
    await sleeper.started();
    expect(resourcesOf(owner, target.engine)).not.toEqual([]);
    await owner.call("close");
    await run;
    expect([...sleeper.pids(), ...resourcesOf(owner, target.engine)]).toEqual([]);
    await expect(owner.run({ command: ["true"] })).rejects.toThrow("closed");
  });

  test("runs a pin that another worker made", async () => {
    const image = await target.owner.call("pin", target.image);
    const owner = newOwner(target.options);
    await owner.call("open", target.driver);
    expect(await owner.output({ command: ["echo", "hi"], image })).toBe("hi\n");
  });

  test.for(["/", "/workspace/data", "/tmp", "/home", "/evalfarm", "/proc/x", "/data/../dev"])(
    "refuses a mount at %s",
    async (path) => {
      const run = target.owner.run({ command: ["true"], mounts: [{ source: "/usr/share", target: path }] });
      await expect(run).rejects.toMatchObject({
        isUserError: true,
        message: expect.stringContaining("another target"),
      });
    },
  );
}
