import { MIB } from "@evalfarm/util";
import { type Placement, UnsupportedError } from "../driver.ts";
import { placeBinds } from "../launcher/masks.ts";
import type { AcquireSnapshot } from "../snapshot-cache.ts";
import type { TaskEnvironment, TaskEnvironmentSpec } from "../task-environment.ts";
import { IDLE_COMMAND } from "../task/container.ts";
import { environmentIn } from "../task/environment.ts";
import { startingTar } from "../task/files.ts";
import { referenceOf, requirePinned } from "./images.ts";
import type { SandboxNamespace } from "./namespace.ts";
import { literal } from "./pod-spec.ts";
import { PodTaskContainer, TASK_CAPABILITIES } from "./task-container.ts";

/** Runs `work` in a pod that meets the `baseline` Pod Security level. */
export async function runTask<Result>(
  namespace: SandboxNamespace,
  spec: TaskEnvironmentSpec,
  acquire: AcquireSnapshot,
  signal: AbortSignal,
  work: (environment: TaskEnvironment) => Promise<Result>,
): Promise<Result> {
  const { caps, reserve, runtime, gateway } = spec;
  if (spec.compose) {
    throw new UnsupportedError(
      "A pod cannot run a task's Compose file. Leave the task out, or run it on Docker.",
    );
  }
  const layout: Placement[] = placeBinds([], spec.mounts, spec.masks);
  // The kubelet counts a pod's volumes and logs too.
  let diskBytes = caps.disk + MIB;
  for (const [target, snapshot] of Object.entries(spec.context ?? {})) {
    const { location, bytes } = await acquire(snapshot);
    layout.push({ kind: "snapshot", target, location });
    diskBytes += 2 * bytes;
  }
  const container = {
    [spec.isBare ? "command" : "args"]: IDLE_COMMAND,
    workingDir: spec.workdir ?? undefined,
    env: Object.entries(spec.env)
      .filter(([name]) => !spec.privateNames?.includes(name))
      .map(([name, value]) => ({ name, value: literal(value) })),
    securityContext: { capabilities: { drop: ["ALL"], add: TASK_CAPABILITIES } },
  };
  const plan = {
    image: referenceOf(spec.image),
    caps,
    reserve,
    runtime,
    gateway,
    container,
    layout,
    diskBytes,
  };
  return namespace.withPod(plan, signal, async ({ pod, container: { imageID }, checkRelay }) => {
    requirePinned(spec.image, imageID);
    const task = new PodTaskContainer(pod, spec, signal);
    if (!(await task.guard(task.inspect()))) {
      throw new UnsupportedError(
        "A pod can run a task only if its image's USER is root. Name the agent's and the verifier's users in task.toml instead.",
      );
    }
    await task.guard(task.unpack(startingTar(spec.copies ?? {})));
    const result = await work(environmentIn(task));
    // An eviction or a dead relay may be why the agent failed.
    await task.guard(checkRelay());
    return result;
  });
}
