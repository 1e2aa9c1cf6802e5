import { DEFAULT_CAPS, type JobOf, type Task, decodeText } from "@evalfarm/protocol";
import type { TaskEnvironment, TaskEnvironmentSpec } from "@evalfarm/sandbox";
import { UserError } from "@evalfarm/util";
import { unavailable, withImage } from "../../images.ts";
import type { JobContext } from "../../jobs/command.ts";
import { admit } from "../../policy.ts";

/** What decides which build of an agent runs in an image. */
export interface Platform {
  cpu: "x86_64" | "aarch64";
  libc: "glibc" | "musl";
  /** The minor version of its `python3`, if it has one. */
  python: number | null;
}

/** An image may lack `uname` and `ldd`, but its loader names both its C library and its processor. */
const PROBE = `for loader in /lib64/ld-linux-*.so.* /lib/ld-linux-*.so.* /lib/ld-musl-*.so.1; do
  [ -e "$loader" ] && echo "$loader"
done
[ -e /etc/alpine-release ] && echo alpine
python3 -I -S -c 'import sys; print("python", sys.version_info[1])'`;

/** Runs `work` in a fresh container of the task's image, which no agent has touched. */
export async function inTaskImage<Result>(
  { job, task, context }: { job: JobOf<"task">; task: Task; context: JobContext },
  gateway: TaskEnvironmentSpec["gateway"],
  work: (environment: TaskEnvironment) => Promise<Result>,
): Promise<Result> {
  const { images, sandbox: settings, masks, timeout_seconds } = job;
  const { sandbox, policy, permit, signal } = context;
  const [image] = images;
  if (!image) throw new Error("The job lacks the task's image");
  const admitted = await admit(
    { sandbox: settings, image: null, timeout_seconds },
    sandbox.driver,
    policy,
  ).catch(unavailable);
  const env = { ...task.environment.env, ...settings.env };
  // A task's own caps may be too small for an installer.
  const caps = { ...settings.caps, output_limit: DEFAULT_CAPS.output_limit };
  return withImage(image, context, async () => {
    await permit.granted;
    const spec = { image, caps, workdir: null, isBare: true, masks, gateway, env, ...admitted };
    return sandbox.withTaskEnvironment(spec, signal, work);
  });
}

export async function platformOf(environment: TaskEnvironment): Promise<Platform> {
  const command = ["/bin/sh", "-c", PROBE];
  const found = decodeText(
    (await environment.exec({ command, user: null, env: {}, timeoutMs: 60_000 })).stdout,
  );
  if (!/x86.64|aarch64/.test(found)) {
    throw new UserError("it needs an x86-64 or ARM64 image with glibc or musl");
  }
  const python = /^python (\d+)$/m.exec(found)?.[1];
  return {
    cpu: /x86.64/.test(found) ? "x86_64" : "aarch64",
    libc: found.includes("ld-linux") && !/^alpine$/m.test(found) ? "glibc" : "musl",
    python: python === undefined ? null : Number(python),
  };
}
