import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { operatorConfigSchema, type RunSpec } from "@evalfarm/protocol";
import { GIB } from "@evalfarm/util";
import { expect, onTestFinished, test } from "vitest";
import { hostImageUse, recordDriver } from "./local-driver.ts";
import { workerSettings } from "./worker-settings.ts";

const PLAIN = { image: null, build: null, runtime: null, upstreams: [], mounts: [] };
const proposer = (settings: object) => ({ propose: ["edit"], propose_sandbox: { ...PLAIN, ...settings } });

function use({ sandbox = {}, climb = null as object | null, operator = {}, folder = "/none", ...run }) {
  const evaluation = { form: "run", command: ["app"] };
  const spec = { evaluation, sandbox: { ...PLAIN, ...sandbox }, climb } as unknown as RunSpec;
  const config = operatorConfigSchema.parse({ sandbox: operator });
  return hostImageUse({ spec, hasCaseImages: false, isResumed: false, ...run }, config, folder);
}

test.for([
  [{}, false],
  [{ sandbox: { image: "host" }, operator: { default_image: "python:3" } }, false],
  [{ sandbox: { packages: ["pypi"] } }, true],
  [{ climb: proposer({ upstreams: ["anthropic"] }) }, true],
] as const)("%j needs only the host image", async ([run, gateway]) => {
  expect(await use(run)).toEqual({ gateway });
});

test.for([
  { sandbox: { image: "python:3" } },
  { sandbox: { build: {} } },
  { sandbox: { runtime: "runsc" } },
  { sandbox: { root: true } },
  { sandbox: { mounts: [{}] } },
  { hasCaseImages: true },
  { climb: proposer({ image: "node:22" }) },
  { operator: { default_image: "python:3" } },
  { operator: { host_image: false } },
])("%j needs Docker", async (run) => {
  expect(await use(run)).toBeUndefined();
});

test("a resumed run prefers bubblewrap only if it began on it", async () => {
  const folder = mkdtempSync(join(tmpdir(), "driver-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  expect(await use({ folder, isResumed: true })).toBeUndefined();
  await recordDriver(folder, "docker");
  expect(await use({ folder, isResumed: true })).toBeUndefined();
  await recordDriver(folder, "bubblewrap");
  expect(await use({ folder, isResumed: true })).toEqual({ gateway: false });
});

test("a worker is sized by the machine that runs its sandboxes", async () => {
  const settings = await workerSettings(operatorConfigSchema.parse({}), {}, false, {
    memory: 5 * GIB,
    cpus: 3,
  });
  expect(settings).toMatchObject({ capacity: { slots: 6, memory: 5 * GIB, cpus: 3 }, maxJobs: 10 });
});
