import type { TaskEnvironment } from "../task-environment.ts";
import type { TaskContainer } from "./container.ts";
import { archiveOf, changedPrograms, copyIn } from "./files.ts";
import { runAsRoot, startFailure, startScript, superviseScript } from "./run-script.ts";
import { COMMAND_SCRIPT, REMOVE_TESTS_SCRIPT } from "./scripts.ts";
import { runVerifier } from "./verifier.ts";

export function environmentIn(container: TaskContainer): TaskEnvironment {
  const bytes = String(container.spec.caps.output_limit);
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
    unpack: (archive) => container.guard(container.unpack(archive)),
    changedPrograms: () => container.guard(changedPrograms(container)),
    kill: () => container.guard(container.kill()),
  };
}
