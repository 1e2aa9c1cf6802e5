// What Podman does in another way than Docker. `.ci/run` runs this file, and `npm run test:podman` the whole suite too.
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { MIB } from "@evalfarm/util";
import { describe, expect, test } from "vitest";
import { sharedRelay } from "../sandbox/conformance/gateway.ts";
import { openTarget } from "../sandbox/conformance/target.ts";
import { folderWith, newFolder } from "../sandbox/support/folders.ts";
import { sh } from "../sandbox/support/job.ts";
import { buildOwnerProgram, newOwner, openOwner } from "../sandbox/support/owner.ts";
import { podmanEngine, REDIS_IMAGE, TEST_IMAGE } from "../support/engines.ts";

buildOwnerProgram();

describe("Podman", () => {
  const target = openTarget({ driver: "docker", image: TEST_IMAGE, engine: podmanEngine() });

  test("is found at its usual socket", async () => {
    const XDG_RUNTIME_DIR = newFolder();
    mkdirSync(join(XDG_RUNTIME_DIR, "podman"));
    symlinkSync(podmanEngine().replace("unix://", ""), join(XDG_RUNTIME_DIR, "podman/podman.sock"));
    // Hides any Docker of this machine's.
    const under = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmpfs /run && exec "$@"', "sh"];
    const env = { XDG_RUNTIME_DIR, DOCKER_HOST: undefined, DOCKER_CONFIG: newFolder() };
    const { description, machine } = await newOwner({ under, env }).call("open", "auto");
    expect([description, machine]).toEqual([expect.stringMatching(/^Podman 5/), undefined]);
  });

  test("adds no writable folder, variable, user namespace or file to a sandbox", async () => {
    const source = folderWith({ "graders/answers": "secret" });
    const script = `for folder in /tmp $HOME /run /var/tmp; do touch $folder/new 2>/dev/null && echo $folder; done
      env | cut -d= -f1 | sort; find /data -type f
      python3 -c 'import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))'`;
    const job = sh(script, {
      mounts: [{ source, target: "/data" }],
      masks: [join(source, "graders")],
    });
    expect(await target.owner.output(job)).toBe("/tmp\n/home/sandbox\nHOME\nLANG\nPATH\nPWD\nTMPDIR\n-1\n");
  });

  test("leaves an empty snapshot empty, whatever the image has in its place", async () => {
    const owner = await openOwner("docker", REDIS_IMAGE, target.options);
    const job = sh("ls -A /usr/lib64", { workspace: { a: "a" }, context: { "/usr/lib64": {} } });
    expect(await owner.output(job)).toBe("");
  });

  test("reports running out of memory, though it has no event for that", async () => {
    const caps = { memory: 48 * MIB };
    const hog = `python3 -c 'b"x" * (400 << 20)'`;
    const outOfMemory = { ending: "out_of_memory" };
    expect(await target.owner.run(sh(`${hog}; true`, { caps }))).toMatchObject(outOfMemory);
    const hanging = sh(`${hog}; yes`, { caps: { ...caps, output_limit: 10 } });
    expect(await target.owner.run(hanging)).toMatchObject(outOfMemory);
    expect(await (await target.owner.start({ caps })).exec(sh(`${hog}; true`))).toMatchObject(outOfMemory);
  });

  sharedRelay(podmanEngine());
});
