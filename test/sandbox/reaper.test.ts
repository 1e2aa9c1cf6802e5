import { randomBytes } from "node:crypto";
import { mkdirSync, readdirSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ENGINE, TEST_IMAGE } from "../support/engines.ts";
import { newFolder } from "./support/folders.ts";
import { buildOwnerProgram, openOwner } from "./support/owner.ts";
import { docker, resourcesOf, newSleeper, volumesOf } from "./support/traces.ts";
import { until } from "../support/until.ts";

buildOwnerProgram();

const onEngine = { env: { DOCKER_HOST: ENGINE } };
/** The id of an owner on another machine. */
const newStranger = () => `${randomBytes(6).toString("hex")}-1-1-00000000`;

function startContainer(labels: string[]) {
  const sleeper = newSleeper();
  const id = docker(ENGINE, ["run", "--detach", "--network=none", ...labels, TEST_IMAGE, ...sleeper.command]);
  onTestFinished(() => {
    if (sleeper.pids().length > 0) docker(ENGINE, ["rm", "--force", id]);
  });
  return sleeper;
}

test.for([
  { driver: "docker", image: TEST_IMAGE, engine: ENGINE, nonRoot: false },
  { driver: "bubblewrap", image: "host", engine: undefined, nonRoot: false },
  { driver: "bubblewrap", image: "host", engine: undefined, nonRoot: true },
] as const)(
  "clears up after a killed owner, and nothing else: $driver, not root $nonRoot",
  async (target) => {
    const { driver, image, engine, nonRoot } = target;
    const options = { nonRoot, env: { ...onEngine.env, TMPDIR: newFolder(0o1777) } };
    const [doomed, survivor] = await Promise.all([
      openOwner(driver, image, options),
      openOwner(driver, image, options),
    ]);
    const [orphan, own, unrelated] = [newSleeper(), newSleeper(), startContainer([])];
    const runs = Promise.allSettled([
      ...[1, 2, 3, 4].map(() => doomed.run({ command: orphan.command, workspace: { a: "a" } })),
      survivor.run({ command: own.command }),
    ]);
    await Promise.all([orphan.started(4), own.started()]);
    const lasting = () => resourcesOf(survivor, engine).filter((name) => !name.includes("-lease-"));
    const before = lasting();
    expect(resourcesOf(doomed, engine)).not.toEqual([]);

    await doomed.kill();
    // Nothing calls `reap`: the survivor does so by itself.
    await until(() => expect([...orphan.pids(), ...resourcesOf(doomed, engine)]).toEqual([]));
    expect([own.pids().length, unrelated.pids().length, lasting()]).toEqual([1, 1, before]);
    await survivor.stop();
    await runs;
  },
);

test("judges an owner on another machine by the newest thing that it has in the engine", async () => {
  const owner = await openOwner("docker", TEST_IMAGE, onEngine);
  const stranger = newStranger();
  const labels = (ms: number) => [`--label=evalfarm.owner=${stranger}`, `--label=evalfarm.lease-ms=${ms}`];
  const lease = docker(ENGINE, ["volume", "create", ...labels(600_000)]);
  const sandbox = startContainer(labels(0));
  await owner.call("reap");
  expect(sandbox.pids()).toHaveLength(1);

  docker(ENGINE, ["volume", "rm", lease]);
  await owner.call("reap");
  expect(sandbox.pids()).toEqual([]);
});

test("renews its own lease in the engine", async () => {
  const owner = await openOwner("docker", TEST_IMAGE, onEngine);
  const leases = () => volumesOf(owner, ENGINE).filter((name) => name.includes("-lease-"));
  await until(() => expect(leases()).toHaveLength(1));
});

test("judges a temp folder from another pid namespace by its age", async () => {
  const owner = await openOwner("bubblewrap", "host");
  const [fresh, stale] = [newStranger(), newStranger()].map((id) => `evalfarm-sandboxes-${id}`);
  const unrelated = "evalfarm-sandboxes-notes";
  for (const name of [fresh!, stale!, unrelated]) mkdirSync(join(owner.temp, name));
  for (const name of [stale!, unrelated]) utimesSync(join(owner.temp, name), 0, 0);
  await owner.call("reap");
  await owner.stop();
  expect(readdirSync(owner.temp).sort()).toEqual([fresh, unrelated]);
});
