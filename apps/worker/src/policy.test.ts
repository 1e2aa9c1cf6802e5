import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { BUILT_IMAGES } from "@evalfarm/protocol";
import { expect, onTestFinished, test } from "vitest";
import { admit, admitImage } from "./policy.ts";
import { policyWith, requirementsWith } from "./fakes.test-support.ts";

test.each([
  ["another driver", { driver: "bubblewrap" }, {}, "asks for the bubblewrap driver"],
  ["a build", { build: { context: "", dockerfile: "" } }, {}, "does not build images"],
  ["an unlisted runtime", { runtime: "runsc" }, {}, "--allow-runtime"],
  ["the host image where it is off", {}, { hostImage: false }, "--allow-host-image"],
  ["a timeout over the ceiling", {}, { ceilings: { timeout_seconds: 5 } }, "allows at most 5"],
] as const)("a request for %s is refused", async (_, settings, policy, message) => {
  await expect(admit(requirementsWith(settings), "docker", policyWith(policy))).rejects.toThrow(message);
});

test("an image must match the operator's globs, and may not be one that was built for a run", () => {
  const policy = policyWith({ images: ["python:*"] });
  expect(() => admitImage("python:3", policy)).not.toThrow();
  expect(() => admitImage("node:22", policy)).toThrow("Its operator allows: python:*");
  expect(() => admitImage(`${BUILT_IMAGES}:abc`, policyWith({ images: ["*"] }))).toThrow("built for a run");
});

test("a mount must resolve to a path inside an allowed folder", async () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "policy-")));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const folder of ["data/inner", "data-private"]) mkdirSync(join(root, folder), { recursive: true });
  symlinkSync(join(root, "data-private"), join(root, "data/link"));
  const policy = policyWith({ mountRoots: [join(root, "data")] });
  const mount = (path: string) =>
    admit(requirementsWith({ mounts: [{ source: `${root}/${path}`, target: "/m" }] }), "docker", policy);

  expect((await mount("data/inner")).mounts).toEqual([{ source: join(root, "data/inner"), target: "/m" }]);
  for (const path of ["data-private", "data/link", "data/../data-private", "data/missing"]) {
    await expect(mount(path)).rejects.toThrow("--allow-mount");
  }
});

test("pods take a run that asks for Docker, with its runtime, but not one with mounts or a build", async () => {
  const policy = policyWith({ runtimes: "any", builds: true, mountRoots: ["/"] });
  const onPods = (settings: object) => admit(requirementsWith(settings), "kubernetes", policy);
  expect(await onPods({ driver: "docker", runtime: "gvisor" })).toMatchObject({ runtime: "gvisor" });
  await expect(onPods({ mounts: [{ source: "/", target: "/m" }] })).rejects.toThrow("cannot have `mounts`");
  await expect(onPods({ build: { context: "", dockerfile: "" } })).rejects.toThrow("Push the image");
  await expect(admit(requirementsWith({ driver: "kubernetes" }), "docker", policy)).rejects.toThrow(
    "asks for the kubernetes",
  );
});
