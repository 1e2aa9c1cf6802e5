import {
  type ImagePin,
  type JobOf,
  type SandboxSettings,
  type ResultOf,
  decodeText,
  describeImage,
  fillPlaceholders,
  usesGateway,
} from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { NoRoomError, probeRequest } from "@evalfarm/sandbox";
import { buildImage, chooseImage, withImage } from "../images.ts";
import { admit } from "../policy.ts";
import { type JobContext, interpretersOf } from "./command.ts";

const NOT_FOUND = 3;
const FIND_PROGRAMS = `for program; do command -v "$program" >/dev/null || { printf %s "$program"; exit ${NOT_FOUND}; }; done`;

/** Checks that the image has the run's programs. A missing one would crash every attempt, which looks like a pass rate of zero. */
async function requirePrograms(
  job: JobOf<"prepare">,
  image: ImagePin,
  admitted: Pick<SandboxSettings, "mounts" | "runtime">,
  { sandbox, signal }: JobContext,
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
      if (error instanceof UserError || error instanceof NoRoomError) throw error;
      return null;
    });
  if (probed?.exitCode !== NOT_FOUND) return;
  throw new UserError(
    `The image ${describeImage(image)} has no program "${decodeText(probed.stdout)}" that the sandbox's user may run. ` +
      "Correct the command or choose another image. If it is installed, let other users read its folders (chmod -R o+rX).",
  );
}

async function imageFor(
  { sandbox, image }: JobOf<"prepare">,
  context: JobContext,
): ReturnType<typeof chooseImage> {
  if (image) return { image, notices: [] };
  if (!sandbox.build) return chooseImage(sandbox.image, context);
  const files = context.blobs.snapshot(sandbox.build.context);
  return { image: await buildImage(sandbox.build, files, context), notices: [] };
}

/** Pins a run's image and checks that this worker can run its sandbox. Throws a `UserError` if it cannot. */
export async function prepare(job: JobOf<"prepare">, context: JobContext): Promise<ResultOf<"prepare">> {
  const { root, image: named, build } = job.sandbox;
  if (root && !named && !build) return { kind: "prepare", image: null, notices: [] };
  const { image, notices } = await imageFor(job, context);
  const warnings = await withImage(image, context, () => checkSandbox(job, image, context));
  return { kind: "prepare", image, notices: [...notices, ...warnings] };
}

/** Returns notices for the user. */
async function checkSandbox(job: JobOf<"prepare">, image: ImagePin, context: JobContext): Promise<string[]> {
  const { sandbox, policy, signal } = context;
  const hasGateway = usesGateway(job.sandbox);
  const notices: string[] = [];
  const admitted = await admit({ sandbox: job.sandbox, image, timeout_seconds: 0 }, sandbox.driver, policy);
  const { runtime } = admitted;
  // One sandbox gets a gateway, so that a driver that cannot connect the two fails before the first attempt.
  const gateway = { accept: () => {}, waitedMs: () => 0 };
  const refused = new AbortController();
  const probes = await Promise.allSettled([
    requirePrograms(job, image, admitted, context).catch((error: unknown) => {
      refused.abort();
      throw error;
    }),
    hasGateway &&
      job.programs.length > 0 &&
      sandbox.run(
        { ...probeRequest(image, ["true"]), runtime, gateway },
        AbortSignal.any([signal, refused.signal]),
      ),
  ]);
  for (const probe of probes) if (probe.status === "rejected") throw probe.reason;
  if (hasGateway && runtime !== null) {
    notices.push(
      `The runtime ${runtime} reaches the model gateway only if it uses the container's own network namespace. gVisor does so with --network=host.`,
    );
  }
  const gaps = sandbox.capGaps.map(
    ({ cap, detail }) => `The ${sandbox.driver} driver cannot fully enforce the ${cap} cap here: ${detail}`,
  );
  return [...notices, ...gaps];
}
