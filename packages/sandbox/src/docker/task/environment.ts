import { contentOf } from "../../memory-snapshot.ts";
import { SYSTEM_FILES } from "../../system.ts";
import type { TaskEnvironment, TaskEnvironmentSpec } from "../../task-environment.ts";
import { environmentIn } from "../../task/environment.ts";
import { LOG_FOLDERS, commandToWrite, startingTar } from "../../task/files.ts";
import { DockerTaskContainer, type TaskContainerPlan } from "./container.ts";

/** The log folders, `copies`, and a hosts file, which the engine omits without a network. */
export async function addStartingFiles(
  container: DockerTaskContainer,
  copies: TaskEnvironmentSpec["copies"] = {},
): Promise<void> {
  const contents = { "/etc": contentOf({ hosts: SYSTEM_FILES["etc/hosts"] ?? "" }), ...copies };
  // Without an entrypoint or services, nothing looks for them before the first script.
  const canWait = !container.hasEntrypoint && !container.spec.compose;
  container.setUp = canWait ? await commandToWrite(contents, LOG_FOLDERS) : null;
  if (container.setUp === null) await container.unpack(startingTar(contents));
}

/**
 * Runs `work` in a task's environment, and removes it afterwards.
 * @param lost aborts if something that the environment depends on fails, such as its relay.
 */
export async function withTaskContainer<Result>(
  plan: TaskContainerPlan,
  lost: AbortSignal | undefined,
  work: (environment: TaskEnvironment) => Promise<Result>,
): Promise<Result> {
  const container = await DockerTaskContainer.create(plan);
  const onLost = (): void => container.lose(lost?.reason);
  lost?.addEventListener("abort", onLost);
  try {
    await addStartingFiles(container, plan.spec.copies);
    await container.guard(container.api.start());
    return await work(environmentIn(container));
  } finally {
    lost?.removeEventListener("abort", onLost);
    await container.remove();
  }
}
