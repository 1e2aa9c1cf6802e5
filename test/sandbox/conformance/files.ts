import { hash } from "node:crypto";
import { MIB } from "@evalfarm/util";
import { expect, test } from "vitest";
import { python, sh } from "../support/job.ts";
import type { Target } from "./target.ts";

const LONG_PATH = `${"長い名前".repeat(15)}/${"n".repeat(200)}`;
export const TREE = {
  "bin/tool": "#!/bin/sh\necho tool",
  ".hidden": "hidden\n",
  "-odd name\n": "odd\n",
  [LONG_PATH]: "long\n",
  "deep/empty": null,
  nothing: "",
  link: { link: ".hidden" },
  dangling: { link: "/no/where" },
};
export const READ_TREE = `bin/tool; cat link ./-odd* ${LONG_PATH} nothing; ls deep; find . -name dangling -type l`;
export const TREE_OUTPUT = "tool\nhidden\nodd\nlong\nempty\n./dangling\n";

export const byPath = <T extends { path: string }>(entries: T[]) =>
  Object.fromEntries(entries.map((entry) => [entry.path, entry]));
export const file = (path: string, text: string) => ({
  kind: "file",
  path,
  hash: hash("sha256", text),
  size: text.length,
  executable: false,
});

export function files(target: Target) {
  test.for([
    { what: "a read-only workspace", folder: ".", job: { workspace: TREE } },
    { what: "a writable workspace", folder: ".", job: { workspace: TREE, writable: true } },
    { what: "inputs", folder: "/evalfarm/in", job: { inputs: TREE } },
    { what: "context", folder: "/context/docs", job: { context: { "/context/docs": TREE } } },
  ])("shows every kind of entry in $what", async ({ folder, job }) => {
    expect(await target.owner.output(sh(`cd ${folder}; ${READ_TREE}`, job))).toBe(TREE_OUTPUT);
  });

  test("loads a snapshot once for many sandboxes", async () => {
    const before = await target.owner.call("usage");
    const read = (writable: boolean) =>
      target.owner.output(sh("cat a", { workspace: { a: "once" }, writable }));
    expect([...(await Promise.all([read(false), read(true)])), await read(false)]).toEqual([
      "once",
      "once",
      "once",
    ]);
    expect((await target.owner.call("usage")).loads).toBe(before.loads + 1);
  });

  test.for(["workspace", "inputs"])("rejects where a file of the %s cannot be read", async (part) => {
    await expect(
      target.owner.run({ command: ["true"], [part]: { a: "a", b: { lost: true } } }),
    ).rejects.toThrow("b is lost");
  });

  test("collects outputs and the workspace, even after a failure", async () => {
    const script =
      "printf out; printf 42 >/evalfarm/out/answer; printf new >edit; rm gone; chmod +x edit; exit 1";
    const workspace = { edit: "old", gone: "", same: "same" };
    const collect = { workspace: true, hashOnly: ["same"] };
    const { collected, ...result } = await target.owner.run(
      sh(script, { workspace, writable: true, collect }),
    );
    expect(result).toMatchObject({ exitCode: 1, stdout: "out", stderr: "" });
    expect(collected.outputs).toEqual([{ ...file("answer", "42"), content: Buffer.from("42") }]);
    expect(byPath(collected.workspace)).toEqual({
      edit: { ...file("edit", "new"), executable: true, content: Buffer.from("new") },
      same: file("same", "same"),
    });
  });

  test("reads only regular files, whatever their names and modes", async () => {
    const script = `cd /evalfarm/out; ln -s /etc/passwd link; ln -s /etc folder-link; mkfifo pipe
      echo x >hard; ln hard hard2; printf x >"$(printf 'bad\\377')"; printf x >'..\\ a
b'; mkdir -p locked ${LONG_PATH}; printf x >${LONG_PATH}/f; printf x >locked/f; chmod 0 locked/f locked .`;
    const { collected, stderr } = await target.owner.run(sh(script, { collect: {} }));
    const regular = (path: string) => ({ ...file(path, "x"), content: Buffer.from("x") });
    expect(stderr).toBe("");
    expect(byPath(collected.outputs)).toEqual(
      byPath([
        { kind: "link", path: "link", target: "/etc/passwd" },
        { kind: "link", path: "folder-link", target: "/etc" },
        ...["pipe", "hard", "hard2", "bad\uFFFD"].map((path) => ({ kind: "special", path })),
        ...["..\\ a\nb", `${LONG_PATH}/f`, "locked/f"].map(regular),
      ]),
    );
  });

  test.for([
    {
      what: "exactly the cap",
      script: "head -c 1000 /dev/zero >a; head -c 5000 /dev/zero >unkept",
      ending: "exited",
    },
    { what: "a byte more", script: "head -c 1000 /dev/zero >a; printf x >b", ending: "output_too_large" },
    { what: "a sparse terabyte", script: "truncate -s 1T unkept", ending: "output_too_large" },
  ])("collecting $what is $ending", async ({ script, ending }) => {
    const collect = { maxBytes: 1000, hashOnly: ["unkept"] };
    const result = await target.owner.run(sh(`cd /evalfarm/out; ${script}`, { collect }));
    expect([result.ending, result.collected.outputs.length]).toEqual([ending, ending === "exited" ? 2 : 0]);
  });

  test("collects in full after a command that left stdout non-blocking and a writer running", async () => {
    const code = `
import os
open("/evalfarm/out/big", "w").write("x" * ${8 * MIB})
if os.fork() == 0:
    while True: os.write(1, b"y"); os.sched_yield()
os.set_blocking(1, False)`;
    const { collected } = await target.owner.run(python(code, { collect: { hashOnly: ["big"] } }));
    expect(collected.outputs).toEqual([file("big", "x".repeat(8 * MIB))]);
  });
}
