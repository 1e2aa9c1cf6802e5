import { MIB } from "@evalfarm/util";
import { expect, test } from "vitest";
import { python, sh } from "../support/job.ts";
import { openOwner } from "../support/owner.ts";
import { newSleeper } from "../support/traces.ts";
import { type Target, hasNoProcessCap } from "./target.ts";

const NOTHING = { outputs: [], workspace: [] };
const hold = (mib: number, seconds: number) =>
  `import time; held = b"x" * (${mib} << 20); time.sleep(${seconds})`;

export function caps(target: Target) {
  const memory = { caps: { memory: 96 * MIB } };

  test("memory: lets a command under the cap run, however many forks share its pages", async () => {
    const code = `import os; ${hold(40, 0)}; os.fork(); os.fork(); time.sleep(0.5)`;
    await target.owner.output(python(code, memory));
  });

  test.for([
    { what: "the command", job: python(hold(400, 60), memory) },
    {
      what: "a child whose parent carries on",
      job: sh(`python3 -c '${hold(400, 60)}'; true`, { ...memory, collect: {} }),
    },
    { what: "files", job: sh("head -c 400000000 /dev/zero >/tmp/big; sleep 60", memory) },
  ])("memory: is out_of_memory for $what", async ({ job }) => {
    expect(await target.owner.run(job)).toMatchObject({
      ending: "out_of_memory",
      exitCode: null,
      collected: NOTHING,
    });
  });

  test("CPU: holds a busy command to its share, or says that it only has whole cores", async () => {
    const code = `
import os, time
wall, cpu = time.monotonic(), time.process_time()
while time.monotonic() < wall + 1: pass
print((time.process_time() - cpu) / (time.monotonic() - wall), len(os.sched_getaffinity(0)))`;
    const [share, cores] = (await target.owner.output(python(code, { caps: { cpus: 0.1 } })))
      .split(" ")
      .map(Number);
    if (target.gaps.includes("cpus")) expect(cores).toBe(1);
    else expect(share).toBeLessThan(0.15);
  });

  test("CPU: takes a cap above the machine's cores", async () => {
    await target.owner.output({ command: ["true"], caps: { cpus: 1000 } });
  });

  test("processes: allows exactly the cap, and still collects after a command that left it full", async () => {
    const code = `
import os, time
count = 1
try:
    while count < 100:
        if os.fork() == 0: time.sleep(60); os._exit(0)
        count += 1
except BlockingIOError: pass
open("/evalfarm/out/count", "w").write(str(count))`;
    const { collected } = await target.owner.run(python(code, { caps: { pids: 16 }, collect: {} }));
    const count = hasNoProcessCap(target) ? "100" : "16";
    expect(collected.outputs).toMatchObject([{ path: "count", content: Buffer.from(count) }]);
  });

  test("disk: caps each writable folder", async () => {
    const script = `for f in /tmp $HOME /dev/shm /workspace /evalfarm/out; do
      head -c 5000000 /dev/zero >$f/big; wc -c <$f/big; done`;
    const { stdout } = await target.owner.run(
      sh(script, { caps: { disk: MIB }, writable: true, collect: {} }),
    );
    expect(stdout).toBe(`${MIB}\n`.repeat(5));
  });

  test("disk: does not count the workspace's own files", async () => {
    const files = { workspace: { big: "x".repeat(3 * MIB) }, writable: true, caps: { disk: MIB } };
    expect(await target.owner.output(sh("head -c 1000000 big >copy; cat big copy | wc -c", files))).toBe(
      "4145728\n",
    );
  });

  test.for([
    { bytes: 9999, ending: "exited" },
    { bytes: 10_000, ending: "exited" },
    { bytes: 10_001, ending: "output_too_large" },
  ])("output: $bytes bytes under a cap of 10,000 is $ending", async ({ bytes, ending }) => {
    const print = `head -c ${bytes} /dev/zero`;
    const limited = { caps: { output_limit: 10_000 } };
    const kept = "\0".repeat(Math.min(bytes, 10_000));
    expect(await target.owner.run(sh(print, limited))).toMatchObject({ ending, stdout: kept });
    expect(await target.owner.run(sh(`${print} >&2`, limited))).toMatchObject({ ending, stderr: kept });
  });

  test("output: kills at the first byte too many", async () => {
    const sleeper = newSleeper();
    const result = await target.owner.run(
      sh(`printf 12345; ${sleeper.script}`, { caps: { output_limit: 4 } }),
    );
    expect(result).toMatchObject({ ending: "output_too_large", exitCode: null, stdout: "1234" });
    expect(sleeper.pids()).toEqual([]);
  });

  test("output: keeps our memory flat under 50 MB floods", async () => {
    const owner = await openOwner(target.driver, target.image, target.options);
    await owner.output({ command: ["true"] });
    const before = await owner.call("usage");
    const flood = () => owner.run(sh("yes | head -c 50000000", { caps: { output_limit: 10_000 } }));
    for (const result of await Promise.all([flood(), flood(), flood(), flood()])) {
      expect(result).toMatchObject({ ending: "output_too_large", stdout: "y\n".repeat(5000) });
    }
    expect((await owner.call("usage")).peakBytes - before.peakBytes).toBeLessThan(40 * MIB);
  });

  test("wall time: kills a command that ignores signals, and keeps what it printed", async () => {
    const sleeper = newSleeper();
    const result = await target.owner.run(
      sh(`trap '' TERM; echo begun; ${sleeper.script}`, { timeoutMs: 1000 }),
    );
    expect(result).toMatchObject({
      ending: "timed_out",
      exitCode: null,
      stdout: "begun\n",
      collected: NOTHING,
    });
    expect(result.durationMs).toBeGreaterThanOrEqual(990);
    expect(sleeper.pids()).toEqual([]);
  });
}
