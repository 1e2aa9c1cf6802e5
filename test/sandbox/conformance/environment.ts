import { randomBytes } from "node:crypto";
import { GATEWAY_PORT } from "@evalfarm/protocol";
import { MIB } from "@evalfarm/util";
import { expect, test } from "vitest";
import { python, sh } from "../support/job.ts";
import { openOwner } from "../support/owner.ts";
import { sandboxesOf, newSleeper, resourcesOf } from "../support/traces.ts";
import { byPath, file, READ_TREE, TREE, TREE_OUTPUT } from "./files.ts";
import { type Target, hasNoProcessCap } from "./target.ts";

const withContent = (path: string, text: string) => ({ ...file(path, text), content: Buffer.from(text) });

/** The five operations of a long-lived environment: start, exec, copy in, copy out and stop. */
export function environment(target: Target) {
  test("shares files and background processes between commands, but not their output", async () => {
    const sleeper = newSleeper();
    const env = await target.owner.start({ workspace: { a: "1" }, writable: true });
    const chatter =
      "until [ -e /tmp/quiet ]; do echo noise; echo noise >&2; echo >>/tmp/ticks; sleep 0.02; done";
    await env.exec(sh(`printf 2 >>a; printf 3 >/tmp/b; ${sleeper.script} & ${chatter} &`));
    const awaitTick = "rm -f /tmp/ticks; until [ -e /tmp/ticks ]; do sleep 0.02; done";
    expect(await env.output(sh(`${awaitTick}; touch /tmp/quiet; cat a /tmp/b`))).toBe("123");
    await sleeper.started();

    const other = await target.owner.start({ workspace: { a: "1" }, writable: true });
    expect(await other.output(sh("cat a; ls /tmp"))).toBe("1");
  });

  test("gives each command its own arguments, stdin, output and exit code, in the order of the calls", async () => {
    const env = await target.owner.start({ workspace: { "not-executable": "" } });
    const args = ["a b", "", "$HOME * `id`", "'\"\\\n\n", "--help", "中文"];
    const stdin = `${randomBytes(MIB).toString("hex")}\x1e`;
    const results = await Promise.all([
      env.exec({
        command: ["sh", "-c", 'printf "[%s]" "$@"; printf oops >/dev/stderr; exit 3', "sh", ...args],
      }),
      env.exec(sh("sleep 0.1; printf first >/tmp/order", { stdin: "exit\n".repeat(100_000) })),
      env.exec({ command: ["cat", "/tmp/order", "-"], stdin }),
      env.exec({ command: ["no-such-program"] }),
      env.exec({ command: ["./not-executable"] }),
      env.exec(sh("kill -KILL $$")),
      env.exec(sh("kill 0; sleep 5")),
      env.exec({ command: ["cat"] }),
    ]);
    expect(results).toMatchObject([
      { ending: "exited", exitCode: 3, stdout: args.map((word) => `[${word}]`).join(""), stderr: "oops" },
      { exitCode: 0, stdout: "", stderr: "" },
      { exitCode: 0, stdout: expect.toSatisfy((text) => text === `first${stdin}`) },
      { exitCode: 127, stderr: expect.stringContaining("no-such-program") },
      { exitCode: 126 },
      { ending: "exited", exitCode: 137, stderr: "" },
      { ending: "exited", exitCode: 143, stderr: "" },
      { exitCode: 0, stdout: "", stderr: "" },
    ]);
  });

  test("isolates every command as it does a single one", async () => {
    const spec = { env: { GREETING: "a=b\nc", TAR_OPTIONS: "--no-such-option" }, writable: true };
    const inspect =
      sh(`grep -E '^(Uid|Gid|Cap|NoNewPrivs|Seccomp:|SigIgn)' /proc/self/status; ulimit -c; umask
      ls /proc/self/fd; env | sort; cat /proc/net/route; touch /new /usr/new 2>&1; true`);
    const env = await target.owner.start(spec);
    await env.exec(sh("cd /tmp; export LEAK=1; umask 077"));
    expect(await env.output(inspect)).toBe(await target.owner.output({ ...inspect, ...spec }));
  });

  test("copies files in after it has started, but only to a writable folder and within the disk cap", async () => {
    const env = await target.owner.start({ caps: { disk: MIB } });
    expect(await env.output(sh("ls /evalfarm/in"))).toBe("");
    await env.copyIn("/evalfarm/in/new folder", TREE);
    await expect(env.copyIn("/workspace", { a: "a" })).rejects.toThrow("Read-only file system");
    await expect(env.copyIn("/tmp/../usr", { a: "a" })).rejects.toThrow("not a normalised absolute path");
    await expect(env.copyIn("/tmp", { a: "x".repeat(2 * MIB) })).rejects.toThrow("`disk` cap");
    await expect(env.copyIn("/tmp", { a: { lost: true } })).rejects.toThrow("a is lost");
    expect(await env.output(sh(`cd "/evalfarm/in/new folder"; ${READ_TREE}`))).toBe(TREE_OUTPUT);
  });

  test("copies files out within a size limit, and follows no link", async () => {
    const env = await target.owner.start();
    await env.output(
      sh(`mkdir -p /tmp/out/sub /tmp/sparse; cd /tmp/out; printf 42 >sub/answer; chmod 0 sub/answer; mkfifo pipe
        ln -s /etc/passwd link; ln -s /tmp/out /tmp/alias; truncate -s 1T /tmp/sparse/file`),
    );
    const copied = await env.copyOut("/tmp/out", 2);
    expect(copied.ending === "copied" && byPath(copied.entries)).toEqual(
      byPath([
        withContent("sub/answer", "42"),
        { kind: "link", path: "link", target: "/etc/passwd" },
        { kind: "special", path: "pipe" },
      ]),
    );
    expect(await env.copyOut("/tmp/out", 1)).toEqual({ ending: "output_too_large" });
    expect(await env.copyOut("/tmp/sparse")).toEqual({ ending: "output_too_large" });
    for (const folder of ["/tmp/alias", "/tmp/alias/sub", "/tmp/absent", "/tmp/absent/sub"]) {
      expect(await env.copyOut(folder)).toEqual({ ending: "copied", entries: [] });
    }
    expect(await env.output(sh("cat /tmp/out/sub/answer"))).toBe("42");
  });

  test("times out a later command, kills only its processes, and carries on", async () => {
    const [server, child, orphan] = [newSleeper(), newSleeper(), newSleeper()];
    const env = await target.owner.start();
    await env.output(sh(`${server.script} &`));
    const script = `trap '' TERM; echo begun; (${orphan.script} &); ${child.script}; true`;
    const result = await env.exec(sh(script, { timeoutMs: 1000 }));
    expect(result).toMatchObject({ ending: "timed_out", exitCode: null, stdout: "begun\n" });
    expect(await env.output(sh("echo next"))).toBe("next\n");
    expect([server, child, orphan].map(({ pids }) => pids().length)).toEqual([1, 0, 0]);
  });

  test("limits the output of each command separately", async () => {
    const env = await target.owner.start({ caps: { output_limit: 4 } });
    expect([await env.output(sh("printf 1234")), await env.output(sh("printf 5678"))]).toEqual([
      "1234",
      "5678",
    ]);
    expect(await env.exec(sh("yes"))).toMatchObject({ ending: "output_too_large", stdout: "y\ny\n" });
    expect(await env.exec(sh("yes >&2"))).toMatchObject({ ending: "output_too_large", stderr: "y\ny\n" });
    expect(await env.output(sh("printf ok"))).toBe("ok");
  });

  test("holds all commands together to the disk and process caps, and still runs the next", async () => {
    const env = await target.owner.start({ caps: { disk: MIB, pids: 16 } });
    await env.output(sh("head -c 1000000 /dev/zero >/tmp/a"));
    await env.exec(sh("head -c 1000000 /dev/zero >/tmp/b"));
    expect(Number(await env.output(sh("cat /tmp/a /tmp/b | wc -c")))).toBeLessThanOrEqual(MIB);

    const sleeper = newSleeper();
    for (let round = 0; round < (hasNoProcessCap(target) ? 0 : 3); round += 1) {
      expect((await env.exec(sh(`while :; do ${sleeper.script} & done`))).stderr).toMatch(/fork/);
      expect(sleeper.pids().length).toBeLessThan(16);
    }
    expect(await env.output(sh("echo next"))).toBe("next\n");
  });

  test("ends when it runs out of memory, and says so until it is stopped", async () => {
    const env = await target.owner.start({ caps: { memory: 48 * MIB } });
    const outOfMemory = { ending: "out_of_memory", exitCode: null };
    expect(await env.exec(python('import time; held = b"x" * (400 << 20); time.sleep(60)'))).toMatchObject(
      outOfMemory,
    );
    expect(await env.exec(sh("true"))).toMatchObject(outOfMemory);
    expect(await env.copyOut("/tmp")).toEqual({ ending: "out_of_memory" });
    await env.stop();
    await expect(env.exec(sh("true"))).rejects.toThrow("The environment was stopped");
  });

  test("gives every command the gateway", async () => {
    const env = await target.owner.start({ gateway: true });
    const echo = python(`import socket
link = socket.create_connection(("127.0.0.1", ${GATEWAY_PORT}))
link.send(b"hello")
print(link.recv(5).decode())`);
    expect([await env.output(echo), await env.output(echo)]).toEqual(["hello\n", "hello\n"]);
  });

  test("removes everything when stopped, and rejects the running call and all later ones", async () => {
    const sleeper = newSleeper();
    const env = await target.owner.start();
    await env.output(sh(`${sleeper.script} &`));
    const running = expect(env.exec({ command: sleeper.command })).rejects.toThrow(
      "The environment was stopped",
    );
    await sleeper.started(2);
    await env.stop();
    expect(sleeper.pids()).toEqual([]);
    if (target.engine) expect(sandboxesOf(target.owner, target.engine)).toEqual([]);
    await running;
    for (const call of [
      () => env.exec(sh("true")),
      () => env.copyIn("/tmp", {}),
      () => env.copyOut("/tmp"),
    ]) {
      await expect(call()).rejects.toThrow("The environment was stopped");
    }
    await env.stop();
  });

  test("is stopped by its signal, and by closing the driver", async () => {
    const owner = await openOwner(target.driver, target.image, target.options);
    const sleeper = newSleeper();
    const [aborted, closed] = await Promise.all([owner.start({}, true), owner.start()]);
    for (const env of [aborted, closed]) await env.output(sh(`${sleeper.script} &`));
    await sleeper.started(2);
    await owner.call("abort", "enough");
    await expect(aborted.exec(sh("true"))).rejects.toThrow("enough");
    expect(sleeper.pids()).toHaveLength(1);
    await owner.call("close");
    await expect(closed.exec(sh("true"))).rejects.toThrow("closed");
    expect([...sleeper.pids(), ...resourcesOf(owner, target.engine)]).toEqual([]);
  });

  test("does not start with a mount that is not allowed", async () => {
    const mounts = [{ source: "/usr/share", target: "/workspace/data" }];
    await expect(target.owner.start({ mounts })).rejects.toMatchObject({ isUserError: true });
  });
}
