import { shellQuote } from "@evalfarm/util";
import { abortable } from "../async.ts";
import { type InitProcess, SIGKILL_EXIT_CODE } from "../driver.ts";
import { quoteCommand } from "../launcher/script.ts";
import { SANDBOX_PATHS } from "../sandbox.ts";
import type { AcquireSnapshot } from "../snapshot-cache.ts";
import { SYSTEM_PATH, variablesOf } from "../system.ts";
import { referenceOf, requirePinned } from "./images.ts";
import type { SandboxNamespace, StartedPod } from "./namespace.ts";
import { CONTAINERS, RESTRICTED, START_SCRIPT } from "./pod-spec.ts";
import { type PodState, type Termination, containerOf } from "./pod-state.ts";
import type { PodStream } from "./pod-stream.ts";
import { REPORT_TIMEOUT_MS } from "./pod.ts";
import { shellSetUp } from "./variables.ts";

const PING_EVERY_MS = 50;

/**
 * Output is lost until the runtime has attached to it, and nothing says when that is. So the sandbox answers each ping
 * with a dot on both streams, and an empty line with a mark that its real output follows.
 */
const ANSWER_PINGS = `while read -r evalfarm_line && [ -n "$evalfarm_line" ]; do printf .; printf . >&2; done
printf !; printf ! >&2`;

const LAUNCHER_LINES = [
  // Unread input would reset the connection, and cut the output short. Only a one-command launcher has arguments.
  `[ $# = 0 ] || trap 'PATH=${SYSTEM_PATH} cat >/dev/null' EXIT`,
  // Where the kernel kills only one process for memory, the node reports that when the container ends.
  `evalfarm_after_command() {
  for evalfarm_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ ! -r $evalfarm_file ] || while read -r evalfarm_line; do
      case $evalfarm_line in "oom_kill "[1-9]*) exit ${SIGKILL_EXIT_CODE} ;; esac
    done <$evalfarm_file
  done
}`,
];

function startScript(init: InitProcess): string {
  const { PATH = "", LANG = "", ...ours } = variablesOf(init.spec, {});
  // The image's own values of these two come first.
  const defaults = Object.entries({ PATH, LANG }).map(
    ([name, value]) => `[ -n "$${name}" ] || export ${name}=${shellQuote(value)}`,
  );
  const variables = shellSetUp({ ...ours, ...init.spec.env });
  const launcher = `exec ${quoteCommand(init.argv(LAUNCHER_LINES))}`;
  return [ANSWER_PINGS, "unset HOSTNAME", ...defaults, variables, launcher].join("\n");
}

/** Connects the launcher once both of its streams have answered a ping. Resolves when its output has ended. */
function connect(stream: PodStream, init: InitProcess): Promise<unknown> {
  const answered = new Set<string>();
  const pinger = setInterval(() => stream.stdin.write("?\n"), PING_EVERY_MS);
  stream.stdin.write("?\n");
  const afterAnswers = (name: string, pass: (bytes: Buffer) => void): ((bytes: Buffer) => void) => {
    let hasBegun = false;
    return (bytes) => {
      if (hasBegun) return pass(bytes);
      if (!answered.has(name) && answered.add(name).size === 2) {
        clearInterval(pinger);
        stream.stdin.write("\n");
        init.onStdin(stream.stdin);
      }
      hasBegun = bytes.includes("!");
      if (hasBegun) pass(bytes.subarray(bytes.indexOf("!") + 1));
    };
  };
  const stdout = afterAnswers("stdout", (bytes) => init.onStdout(bytes));
  const stderr = afterAnswers("stderr", (bytes) => init.onStderr(bytes));
  return stream.read({ stdout, stderr }).finally(() => clearInterval(pinger));
}

function terminationOf(state: PodState): Termination | undefined {
  return containerOf(state, CONTAINERS.sandbox)?.state.terminated;
}

async function runToEnd({ pod, container, checkRelay }: StartedPod, init: InitProcess): Promise<void> {
  const { terminated } = container.state;
  if (terminated) {
    throw new Error(
      `The sandbox did not start, and its image needs /bin/sh: ${terminated.message || terminated.reason}`,
    );
  }
  requirePinned(init.spec.image, container.imageID);
  const stream = await pod.attach(CONTAINERS.sandbox, ["stdout", "stderr"]);
  init.checkConnections = () => Promise.all([stream.check(), checkRelay()]).then(() => {});
  await connect(stream, init);
  // Only the node knows whether something was killed for memory, or the pod evicted.
  if (!(await pod.until(terminationOf, REPORT_TIMEOUT_MS))) {
    throw new Error("The node did not report how the sandbox ended");
  }
  await checkRelay();
}

/** Runs the launcher in a new pod. */
export async function runSandbox(
  namespace: SandboxNamespace,
  init: InitProcess,
  acquire: AcquireSnapshot,
  signal: AbortSignal,
): Promise<void> {
  const { caps, reserve, runtime, gateway } = init.spec;
  const image = referenceOf(init.spec.image);
  const container = {
    command: ["/bin/sh", START_SCRIPT],
    workingDir: SANDBOX_PATHS.workspace,
    stdin: true,
    stdinOnce: true,
    securityContext: RESTRICTED,
  };
  // The waits for a node and for the image have their own, longer limits.
  let onCreated = (): void => {};
  const layout = await init.layout([], acquire, new Promise((resolve) => (onCreated = resolve)));
  const plan = { image, caps, reserve, runtime, gateway, container, layout, startScript: startScript(init) };

  const killed = new AbortController();
  void init.killRequested.then(() => killed.abort());
  try {
    // A pod that waited for its turn could hold the room that a running job's pod needs.
    await abortable(Promise.resolve(init.startAfter), killed.signal);
    await namespace.withPod(plan, killed.signal, async (started) => {
      onCreated();
      const { pod } = started;
      pod.onChange((state) => {
        if (pod.lost.aborted) init.onError(pod.lost.reason);
        else if (terminationOf(state)?.reason === "OOMKilled") init.onOutOfMemory();
      });
      const ended = runToEnd(started, init).then(
        () => "ended",
        (error: unknown) => killed.signal.aborted || init.onError(error),
      );
      if ((await Promise.race([ended, init.killRequested])) !== "ended") await pod.remove();
    });
  } catch (error) {
    // A kill during the set-up has its own reason, which the launcher reports.
    if (!(error instanceof Error && error.name === "AbortError") || signal.aborted) throw error;
  }
}
