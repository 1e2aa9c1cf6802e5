import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { hostname } from "node:os";
import { expect, onTestFinished, test } from "vitest";
import { python, sh } from "../support/job.ts";
import { newSleeper } from "../support/traces.ts";
import type { Target } from "./target.ts";

const WRITABLE_MOUNTS = `
import os
points = {line.split()[4] for line in open("/proc/self/mountinfo")}
for path in sorted(points - {"/dev/mqueue"}):
    try: open(path + "/probe", "w"); print(path)
    except OSError: pass`;

export function isolation(target: Target) {
  test("has no network but its own loopback", async () => {
    let connections = 0;
    const listener = createServer((socket) => ((connections += 1), socket.destroy())).listen(0, "127.0.0.1");
    onTestFinished(() => void listener.close());
    await once(listener, "listening");
    const code = `
import errno, socket
print(errno.errorcode[socket.socket().connect_ex(("127.0.0.1", ${(listener.address() as AddressInfo).port}))])
print(len(open("/proc/net/route").readlines()[1:]))`;
    // A pod has routes, which the cluster closes. test/pods/driver.test.ts tries them.
    const routes = target.driver === "kubernetes" ? 2 : 0;
    expect(await target.owner.output(python(code))).toBe(`ECONNREFUSED\n${routes}\n`);
    expect(connections).toBe(0);
  });

  test("is not root or PID 1, and has no capabilities, new privileges or core dumps", async () => {
    const status = await target.owner.output({ command: ["cat", "/proc/self/status", "/proc/self/limits"] });
    expect(status).toMatch(/^Uid:(\t65534){4}\nGid:(\t65534){4}$/m);
    expect(status).not.toMatch(/^Pid:\t1$/m);
    for (const set of ["Inh", "Prm", "Eff", "Bnd", "Amb"]) {
      expect(status).toContain(`Cap${set}:\t0000000000000000`);
    }
    expect(status).toContain("NoNewPrivs:\t1");
    expect(status).toMatch(/^Max core file size +0 +0 /m);
  });

  test("cannot make a user namespace", async () => {
    const code = "import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))";
    expect(await target.owner.output(python(code))).toBe("-1\n");
  });

  test("can write only to its own folders", async () => {
    const job = python(WRITABLE_MOUNTS, { context: { "/context/docs": { a: "a" } } });
    expect(await target.owner.output(job)).toBe("/dev/shm\n/home/sandbox\n/tmp\n");
  });

  test("has a read-only root and workspace", async () => {
    const { stderr } = await target.owner.run(
      sh("touch /new /etc/new /usr/new new; rm -f app", { workspace: { app: "" } }),
    );
    expect(stderr.match(/Read-only file system/g)).toHaveLength(5);
  });

  test("has terminals of its own, and can change nothing in /dev", async () => {
    const code = `
import os, socket
master, terminal = os.openpty()
print(os.ttyname(terminal))
# Descriptors in a socket's own queue stay open after their process has ended.
ends = socket.socketpair()
socket.send_fds(ends[0], [b"x"], [master, ends[0].fileno(), ends[1].fileno()])
for change in (lambda: os.mkdir("/dev/new"), lambda: os.mkdir("/dev/pts/new"), lambda: os.unlink("/dev/zero")):
    try: change(); print("changed")
    except OSError: pass`;
    for (let attempt = 0; attempt < 2; attempt++) {
      expect(await target.owner.output(python(code))).toBe("/dev/pts/0\n");
    }
  });

  test("finds nothing of the host in /proc", async () => {
    const script =
      "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/sys/kernel/hostname 2>/dev/null; true";
    const seen = await target.owner.output(sh(script));
    expect(seen).toContain("HOME=/home/sandbox");
    for (const secret of ["only-the-host-knows", target.owner.temp, "owner.mjs", `\0${hostname()}\n`]) {
      expect(seen).not.toContain(secret);
    }
  });

  test("does not see the checkout or the owner's temp folder", async () => {
    const script = `for path in ${import.meta.filename} ${target.owner.temp}; do [ ! -e $path ] || echo $path; done`;
    expect(await target.owner.output(sh(script))).toBe("");
  });

  test("finds no file, process or shared memory of an earlier attempt", async () => {
    const sleeper = newSleeper();
    const files = { workspace: { app: "original" }, writable: true, collect: {} };
    const folders = "/tmp $HOME /dev/shm /workspace /evalfarm/out";
    const segment = (flags: number) =>
      `python3 -c 'import ctypes; print(ctypes.CDLL(None).shmget(42, 4096, ${flags}) >= 0)'`;
    const litter = `for f in ${folders}; do touch $f/left; done; echo changed >app; ${sleeper.script} & ${segment(0o1666)}`;
    expect(await target.owner.output(sh(litter, files))).toBe("True\n");
    expect(sleeper.pids()).toEqual([]);
    const search = `find ${folders} -name left; ${segment(0)}; cat app`;
    expect(await target.owner.output(sh(search, files))).toBe("False\noriginal");
  });
}
