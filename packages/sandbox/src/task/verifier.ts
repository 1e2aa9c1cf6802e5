// Keeps a process that the agent left behind from writing the reward, while its services stay up for the tests.
//
// - If nothing is left running, the verifier just runs, in an emptied /logs/verifier.
// - Otherwise it starts in a second container, which shares the task's processes and network and enters its files with
//   chroot. /logs/verifier becomes a link to a folder of that container, through /proc. The kernel refuses that path to
//   every other process, since none has all of the verifier's capabilities.
// - That takes the default runtime and, for any user but root, util-linux's setpriv in the image. Failing that, the link
//   leads through a descriptor that only the verifier holds, which stops all but root and the verifier's user.
import { randomUUID } from "node:crypto";
import type { SnapshotContent } from "../sandbox.ts";
import { TASK_PATHS, type TaskCommand, type VerifierResult } from "../task-environment.ts";
import { type RunningScript, type TaskContainer, commandOf } from "./container.ts";
import { commandToWrite, copyIn, firstAltered } from "./files.ts";
import { type ScriptResult, startFailure, startScript, superviseScript } from "./run-script.ts";
import { ENTER_SCRIPT, NOT_RUN, PRIVATE_LOGS, VERIFIER_SCRIPT, prepareScript } from "./scripts.ts";

type Outcome = ScriptResult & { status: number | null; hasDeclined: boolean };

function resultOf(outcome: Outcome, mark: string, altered?: string): VerifierResult {
  const { ending, exitCode, stdout, stderr, status } = outcome;
  // Another process may have printed in the name of a wrapper that it killed.
  const [, json, text, spoilt] = status === 0 ? stdout.toString().split(mark) : [];
  const [rewardJson = null, rewardText = null] = [json, text].map((file) => (file ? file.slice(1) : null));
  const lostReward = (rewardJson ?? rewardText) === null && ending === "exited" && spoilt !== "";
  const tampering = altered
    ? `changed ${TASK_PATHS.tests}/${altered}`
    : lostReward
      ? spoilt === undefined
        ? "killed the verifier"
        : `replaced ${spoilt}`
      : null;
  return { ending, exitCode, output: stderr.toString(), rewardJson, rewardText, tampering };
}

export async function runVerifier(
  container: TaskContainer,
  verifier: TaskCommand,
  tests: SnapshotContent | null,
): Promise<VerifierResult> {
  const { command, user, env } = verifier;
  const { compose, runtime } = container.spec;
  const [secret, mark, isRoot] = [randomUUID(), randomUUID(), container.isRoot(user)];
  const wrapper = (folder = "", holder = ""): { text: string; args: string[] } => ({
    text: VERIFIER_SCRIPT,
    args: [folder, holder, container.workdir, mark, ...command],
  });
  const follow = async (running: RunningScript): Promise<Outcome> => {
    const result = await superviseScript(container, running, verifier);
    // A wrapper that outlasted its timeout may still be running.
    const isOver = result.ending === "exited" || !result.hasStarted;
    const status = isOver ? await container.guard(running.status()) : null;
    const hasDeclined = status === NOT_RUN.alone || status === NOT_RUN.withOthers;
    if (!result.hasStarted && !hasDeclined) throw await startFailure(container, running, result);
    return { status, hasDeclined, ...result };
  };

  const addTests = isRoot && (await commandToWrite(tests ? { [TASK_PATHS.tests]: tests } : {}));
  // The agent may have put a service to work: a sidecar that shares a volume, or an entrypoint that stays pid 1.
  const services = compose ? "sidecars" : container.hasEntrypoint ? "entrypoint" : "";
  const first = await follow(
    await startScript(container, {
      text: prepareScript(addTests || "false"),
      args: [tests ? TASK_PATHS.tests : "", secret, services, ...commandOf(wrapper())],
      ...(isRoot ? { user, env } : { user: "0" }),
    }),
  );
  if (!first.hasDeclined) return resultOf(first, mark);

  if (tests) await container.guard(copyIn(container, TASK_PATHS.tests, tests));
  const inPlace = async (folder?: string, holder?: string): Promise<Outcome> =>
    follow(await startScript(container, { user, env, ...wrapper(folder, holder) }));
  if (first.status === NOT_RUN.alone) return resultOf(await inPlace(), mark);

  const anchor = /^anchor (\d+)$/m.exec(first.stdout.toString())?.[1] ?? "0";
  const keepsHome = container.setsHome || "HOME" in env ? "home" : "";
  const args = [
    anchor,
    isRoot ? "" : (user ?? container.user),
    keepsHome,
    ...commandOf(wrapper("", "parent")),
  ];
  // Other runtimes, such as gVisor, share no processes between containers.
  const beside =
    runtime === null
      ? await follow(await container.guard(container.execBeside({ text: ENTER_SCRIPT, args, env })))
      : null;
  if (isRoot && beside?.hasDeclined) {
    throw new Error("The task's image has no chroot, which its verifier needs");
  }
  const outcome = beside && !beside.hasDeclined ? beside : await inPlace(`${PRIVATE_LOGS}/${secret}`, "self");
  const altered = tests ? await container.guard(firstAltered(container, TASK_PATHS.tests, tests)) : undefined;
  return resultOf(outcome, mark, altered);
}
