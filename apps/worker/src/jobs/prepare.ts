import {
  type ImagePin,
  type JobOf,
  type SandboxSettings,
  type ResultOf,
  decodeText,
  describeImage,
  fillPlaceholders,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { probeRequest } from "@evalfarm/sandbox";
import { chooseImage } from "../image-choice.ts";
import { admit } from "../policy.ts";
import { type Tools, interpretersOf } from "./command.ts";

const NOT_FOUND = 3;
const FIND_PROGRAMS = `for program; do command -v "$program" >/dev/null || { printf %s "$program"; exit ${NOT_FOUND}; }; done`;

/** Checks that the image has the run's programs. A missing one would crash every attempt, which looks like a pass rate of zero. */
async function requirePrograms(
  job: JobOf<"prepare">,
  image: ImagePin,
  admitted: Pick<SandboxSettings, "mounts" | "runtime">,
  { sandbox, signal }: Tools,
): Promise<void> {
  // The probe runs without the workspace, so skip programs that may be in it.
  const inImage = job.programs.filter((program) =>
    /^(?:\{python\}|\{node\}|\/(?!workspace\/)[^{]+|[^/{]+)$/.test(program),
  );
  if (inImage.length === 0 || "PATH" in job.sandbox.env) return;
  const command = ["/bin/sh", "-c", FIND_PROGRAMS, "sh", ...fillPlaceholders(inImage, interpretersOf(image))];
  const probed = await sandbox
    .run({ ...probeRequest(image, command), ...admitted }, signal)
    .catch((error: unknown) => {
      // The image may simply have no shell. A real fault will show up in the attempts.
      if (error instanceof UserError) throw error;
      return null;
    });
  if (probed?.exitCode !== NOT_FOUND) return;
  throw new UserError(
    `The image ${describeImage(image)} has no program "${decodeText(probed.stdout)}" that the sandbox's user may run. ` +
      "Correct the command or choose another image. If it is installed, let other users read its folders (chmod -R o+rX).",
  );
}

/** Starts one sandbox with a gateway, so that a driver that cannot connect the two fails before the first attempt. */
async function requireGatewayAccess(
  image: ImagePin,
  runtime: string | null,
  { sandbox, signal }: Tools,
): Promise<void> {
  const gateway = { accept: () => {}, waitedMs: () => 0 };
  await sandbox.run({ ...probeRequest(image, ["true"]), runtime, gateway }, signal);
}

async function imageFor(
  { key, sandbox: settings, image }: JobOf<"prepare">,
  tools: Tools,
): ReturnType<typeof chooseImage> {
  const { build } = settings;
  if (image) return { image, notices: [] };
  if (!build) return chooseImage(settings.image, tools.sandbox, tools.policy);
  return {
    image: await tools.images.build(key.run, build, tools.blobs.snapshot(build.context), tools.signal),
    notices: [],
  };
}

/** Pins a run's image and checks that this worker can run its sandbox. @throws UserError with the reason if it cannot. */
export async function prepare(job: JobOf<"prepare">, tools: Tools): Promise<ResultOf<"prepare">> {
  const { sandbox, policy } = tools;
  const { upstreams } = job.sandbox;
  const { image, notices } = await imageFor(job, tools);
  const admitted = await admit({ sandbox: job.sandbox, image, timeout_seconds: 0 }, sandbox.driver, policy);
  const { runtime } = admitted;
  await requirePrograms(job, image, admitted, tools);
  if (upstreams.length > 0 && job.programs.length > 0) await requireGatewayAccess(image, runtime, tools);
  if (upstreams.length > 0 && runtime !== null) {
    notices.push(
      `The runtime ${runtime} reaches the model gateway only if it uses the container's own network namespace. gVisor does so with --network=host.`,
    );
  }
  const gaps = sandbox.capGaps.map(
    ({ cap, detail }) => `The ${sandbox.driver} driver cannot fully enforce the ${cap} cap here: ${detail}`,
  );
  return { kind: "prepare", image, notices: [...notices, ...gaps] };
}
