// Most of a short command's time goes to loading and compiling the bundle, so these processes run one after another.
import { type ChildProcess, fork } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { join } from "node:path";

type Env = Record<string, string | undefined>;

/** They exit with this worker, when their channel closes. */
const idle: ChildProcess[] = [];

function takeProcess(env: Env) {
  const child = idle.pop();
  if (child?.connected) return child;
  return fork(join(import.meta.dirname, "warm-cli-program.js"), {
    env,
    execArgv: [],
    detached: true,
    stdio: ["ignore", "pipe", "pipe", "ipc"],
  });
}

/** @param startEnv the environment of a process that has to be started for it. */
export function runWarm(command: { args: string[]; cwd: string; env: Env }, startEnv: Env) {
  const child = takeProcess(startEnv);
  // Both streams end with this and the exit code.
  const mark = randomUUID();
  const printed = { stdout: "", stderr: "" };
  const readToMark = (name: keyof typeof printed) =>
    new Promise<number>((resolve) => {
      child[name]!.setEncoding("utf8").on("data", (text) => {
        printed[name] += text;
        const [ending, code] = new RegExp(`${mark}(\\d+)\n$`).exec(printed[name].slice(-50)) ?? [];
        if (!ending) return;
        printed[name] = printed[name].slice(0, -ending.length);
        child[name]!.removeAllListeners("data");
        resolve(Number(code));
      });
    });

  const finished = Promise.all([readToMark("stdout"), readToMark("stderr")]).then(([code]) => {
    child.removeAllListeners("close").removeAllListeners("error");
    idle.push(child);
    return code;
  });
  const died = once(child, "close").then(([code]) => code as number | null);
  const ended = Promise.race([finished, died]).then((code) => ({ code, ...printed }));
  child.send({ ...command, mark });
  return { child, printed, ended };
}
