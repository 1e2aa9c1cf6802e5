import type { TaskEnvironment } from "../../task-environment.ts";
import { TaskContainer, type TaskContainerPlan } from "./container.ts";
import { addStartingFiles, archiveOf, changedPrograms, copyIn, unpack } from "./files.ts";
import { runAsRoot, startFailure, startScript, superviseScript } from "./run-script.ts";
import { COMMAND_SCRIPT, REMOVE_TESTS_SCRIPT } from "./scripts.ts";
import { runVerifier } from "./verifier.ts";

export function environmentIn(container: TaskContainer): TaskEnvironment {
  const bytes = String(container.plan.spec.caps.output_limit);
  return {
    workdir: container.workdir,
    async exec(request) {
      const { command, user, env, stdin } = request;
      const script = {
        text: COMMAND_SCRIPT,
        args: [container.nextLogName(), bytes, ...command],
        user,
        env,
        stdin,
      };
      const running = await startScript(container, script);
      const { hasStarted, ...result } = await superviseScript(container, running, request);
      if (!hasStarted) throw await startFailure(container, running, result);
      return result;
    },
    copyIn: (folder, content) => container.guard(copyIn(container, folder, content)),
    verify: (command, tests) => runVerifier(container, command, tests),
    removeTests: () => runAsRoot(container, REMOVE_TESTS_SCRIPT),
    archive: (path, exclude) => archiveOf(container, path, exclude),
    unpack: (archive) => container.guard(unpack(container, archive)),
    changedPrograms: () => container.guard(changedPrograms(container)),
    async kill() {
      await container.guard(container.api.kill());
    },
  };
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
  const container = await TaskContainer.create(plan);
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
