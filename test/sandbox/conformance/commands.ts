import { randomBytes } from "node:crypto";
import { MIB } from "@evalfarm/util";
import { describe, expect, test } from "vitest";
import { type TestRequest, python, sh } from "../support/job.ts";
import { newSleeper } from "../support/traces.ts";
import type { Target } from "./target.ts";

export function commands(target: Target) {
  // A named image runs the first kind without the launcher, and a command must not be able to tell.
  describe.for([
    { kind: "plain", extra: {} },
    { kind: "with files", extra: { writable: true, inputs: { a: "a" }, collect: {} } },
  ])("$kind", ({ extra }: { extra: Partial<TestRequest> }) => {
    test("passes arguments untouched, and gives back both streams and the exit code", async () => {
      const args = ["a b", "", "$HOME *", "'\"\\\n", "--help", "中文"];
      const command = ["sh", "-c", 'printf "[%s]" "$@"; printf oops >/dev/stderr; exit 3', "sh", ...args];
      expect(await target.owner.run({ command, ...extra })).toMatchObject({
        ending: "exited",
        exitCode: 3,
        stdout: args.map((argument) => `[${argument}]`).join(""),
        stderr: "oops",
      });
    });

    test("carries any bytes from stdin to stdout", async () => {
      const stdin = Buffer.concat([randomBytes(3 * MIB), Buffer.from("\x1e")]);
      const { stdout } = await target.owner.call("run", { command: ["cat", "/dev/stdin"], stdin, ...extra });
      expect(stdout.equals(stdin)).toBe(true);
    });

    test("keeps the output of a command that never reads its large stdin", async () => {
      const job = sh("head -c 500000 /dev/zero", { stdin: Buffer.alloc(20 * MIB), ...extra });
      expect((await target.owner.output(job)).length).toBe(500_000);
    });

    test("has only our variables and the request's", async () => {
      const env = { GREETING: "a=b\nc", LANG: "C", TAR_OPTIONS: "--no-such-option" };
      const lines = (await target.owner.output({ command: ["env", "-0"], env, ...extra }))
        .split("\0")
        .slice(0, -1);
      expect(Object.fromEntries(lines.map((line) => line.split(/=(.*)/s)))).toEqual({
        ...env,
        PATH: expect.stringContaining("/usr/bin"),
        HOME: "/home/sandbox",
        PWD: "/workspace",
        TMPDIR: "/tmp",
      });
    });

    test.for([
      { program: "no-such-program", exitCode: 127 },
      { program: "./not-executable", exitCode: 126 },
    ])("gives $exitCode for $program", async ({ program, exitCode }) => {
      const result = await target.owner.run({
        command: [program],
        workspace: { "not-executable": "" },
        ...extra,
      });
      expect(result).toMatchObject({ ending: "exited", exitCode, stderr: expect.stringContaining(program) });
    });

    test.for([
      { script: "kill -SEGV $$", exitCode: 139 },
      { script: "kill -KILL $$", exitCode: 137 },
      { script: "kill -INT 0; sleep 5", exitCode: 130 },
    ])("gives $exitCode and adds nothing after $script", async ({ script, exitCode }) => {
      expect(await target.owner.run(sh(script, extra))).toMatchObject({
        ending: "exited",
        exitCode,
        stderr: "",
      });
    });

    test("ends with the command, though a child still holds its stdout", async () => {
      const sleeper = newSleeper();
      expect(await target.owner.output(sh(`${sleeper.script} & sleep 0.1; echo done`, extra))).toBe("done\n");
      expect(sleeper.pids()).toEqual([]);
    });
  });

  test("serves and reaches localhost, and gives multiprocessing its shared memory", async () => {
    const code = `
import getpass, multiprocessing, socket
server = socket.create_server(("localhost", 0))
socket.create_connection(("localhost", server.getsockname()[1]))
getpass.getuser()
with multiprocessing.get_context("fork").Pool(2) as pool: print(pool.map(abs, [-1, -2]))`;
    expect(await target.owner.output(python(code))).toBe("[1, 2]\n");
  });

  test("loses no byte when 50 apps print 1 MB of Chinese on both streams and exit at once", async () => {
    const [out, err] = ["标准输出。".repeat(70_000), "错误信息！".repeat(70_000)];
    const job = sh("cat out & cat err >&2; wait", { workspace: { out, err } });
    const runFive = async () => {
      for (let count = 0; count < 5; count += 1) {
        const { stdout, stderr, exitCode } = await target.owner.run(job);
        expect([exitCode, stdout === out, stderr === err]).toEqual([0, true, true]);
      }
    };
    await Promise.all(Array.from({ length: 10 }, runFive));
  });
}
