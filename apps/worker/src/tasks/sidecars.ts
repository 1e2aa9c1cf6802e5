import {
  type JobOf,
  type Task,
  type TaskEnvironmentPlan,
  type TaskStep,
  containersOf,
  environmentsOf,
} from "@evalfarm/protocol";
import { type ComposeSpec, EnvironmentLost, type TaskCommand, type TaskEnvironment } from "@evalfarm/sandbox";
import { unavailable, withImage } from "../images.ts";
import type { JobContext } from "../jobs/command.ts";
import { admit } from "../policy.ts";

type Variables = TaskCommand["env"];

/** Runs `work` once the operator's policy has admitted each sidecar, and its image is here. */
export async function withSidecars<Result>(
  { images, sandbox: settings, timeout_seconds }: JobOf<"task">,
  task: Task,
  { compose }: TaskEnvironmentPlan,
  context: JobContext,
  work: (compose: ComposeSpec | undefined) => Promise<Result>,
): Promise<Result> {
  if (!compose) return work(undefined);
  const { sandbox, policy, blobs } = context;
  const spec: ComposeSpec = {
    main: compose.main,
    sidecars: [],
    volumes: {},
    timeoutSeconds: compose.timeout_seconds,
  };
  for (const sidecar of compose.sidecars) {
    const image = images[containersOf(task).indexOf(sidecar)];
    if (!image) throw new Error("The job lacks one of the task's images");
    const requested = { sandbox: { ...settings, caps: sidecar.caps }, image, timeout_seconds };
    await admit(requested, sandbox.driver, policy).catch(unavailable);
    spec.sidecars.push({ image, ...sidecar });
  }
  for (const [name, seed] of Object.entries(compose.volumes)) {
    spec.volumes[name] = seed && { kind: seed.kind, content: await blobs.load(seed.files) };
  }
  const withImagesFrom = (index: number): Promise<Result> => {
    const next = spec.sidecars[index];
    return next ? withImage(next.image, context, () => withImagesFrom(index + 1)) : work(spec);
  };
  return withImagesFrom(0);
}

/** Every name that leads to one of a task's services. */
export function serviceNamesOf(task: Task): string[] {
  const services = environmentsOf(task).flatMap(({ compose }) =>
    compose ? [compose.main, ...compose.sidecars.map(({ service }) => service)] : [],
  );
  return [...new Set(services.flatMap(({ networks }) => Object.values(networks).flat()))];
}

export function withoutProxyFor(names: readonly string[], variables: Variables): Variables {
  const { no_proxy: others } = variables;
  if (others === undefined) return variables;
  const all = [others, ...names].join(",");
  return { ...variables, no_proxy: all, NO_PROXY: all };
}

/** A sidecar, or with no name the main service. */
export function serviceIn(environment: TaskEnvironment, sidecar: string | undefined): TaskEnvironment {
  const service = sidecar === undefined ? environment : environment.sidecars?.get(sidecar);
  if (!service) throw new Error(`The task has no service "${sidecar}"`);
  return service;
}

/** Runs a step's `collect` hooks: the main service's, and then the sidecars'. As in Harbor, one that fails is passed over. */
export async function collect(
  { verifier, artifacts }: TaskStep,
  environment: TaskEnvironment,
  env: Variables,
  isLastStep: boolean,
): Promise<void> {
  const ofSidecar = ({ sidecar }: { sidecar?: string }): boolean => sidecar !== undefined;
  for (const { command, user, timeout_seconds } of verifier.collect.filter((hook) => !ofSidecar(hook))) {
    await environment.exec({
      command: ["bash", "-c", command],
      user,
      env,
      timeoutMs: timeout_seconds * 1000,
    });
  }
  // What the agent left running must not change the sidecars' evidence while it is taken.
  if (isLastStep && verifier.environment && [...verifier.collect, ...artifacts].some(ofSidecar)) {
    await environment.kill();
  }
  for (const { command, user, timeout_seconds, sidecar } of verifier.collect.filter(ofSidecar)) {
    await serviceIn(environment, sidecar)
      .exec({ command: ["sh", "-c", command], user, env: {}, timeoutMs: timeout_seconds * 1000 })
      .catch((error: unknown) => {
        // The verifier judges what a sidecar that has ended left behind.
        if (!(error instanceof EnvironmentLost) || error.status === "output_too_large") throw error;
      });
  }
}
