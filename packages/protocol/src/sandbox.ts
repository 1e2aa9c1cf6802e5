import { compareText, GIB, LIMITS, MIB } from "@evalfarm/util";
import * as z from "zod";
import { hashSchema, relativePathSchema } from "./blobs.ts";
import { hostChoiceSchema, registryNameSchema } from "./network.ts";
import { secondsSchema } from "./cases.ts";
import { upstreamNameSchema } from "./upstreams.ts";

export const driverNameSchema = z.enum(["docker", "bubblewrap", "kubernetes"]);
export type DriverName = z.infer<typeof driverNameSchema>;

export const driverChoiceSchema = z.enum(["auto", ...driverNameSchema.options]);
export type DriverChoice = z.infer<typeof driverChoiceSchema>;

/** Whether a driver runs containers, and so has named images and runtimes. */
export function runsContainers(driver: DriverName): boolean {
  return driver !== "bubblewrap";
}

/** Whether a worker's driver will do for a run's choice. `docker` asks for a container, which a pod is too. */
export function meetsChoice(driver: DriverName, choice: DriverChoice): boolean {
  return choice === "auto" || choice === driver || (choice === "docker" && runsContainers(driver));
}

/** The choice of a run that needs containers. */
export function withContainers(choice: DriverChoice): DriverChoice {
  return choice === "kubernetes" ? choice : "docker";
}

export const HOST_IMAGE = "host";

export const capsSchema = z.object({
  /** Bytes, including the files that the command writes. */
  memory: z.int().min(16 * MIB),
  cpus: z.number().min(0.01),
  /** Processes and threads at one time. */
  pids: z.int().min(8),
  /** Bytes in each writable folder. */
  disk: z.int().min(MIB),
  /** Bytes on each of stdout and stderr. */
  output_limit: z.int().positive().max(LIMITS.outputBytes),
});
export type Caps = z.infer<typeof capsSchema>;

export const DEFAULT_CAPS: Caps = { memory: 2 * GIB, cpus: 2, pids: 512, disk: GIB, output_limit: 8 * MIB };

/** Read-only data from the machine that runs the sandbox. Both paths are absolute. */
const mountSchema = z.object({
  source: z.string().startsWith("/"),
  target: z.string().startsWith("/"),
});
export type Mount = z.infer<typeof mountSchema>;

/** An image to be built: a tree, and the Dockerfile in it. */
export const buildSchema = z.object({
  context: hashSchema,
  dockerfile: relativePathSchema,
  /** Values for its `ARG` lines. */
  args: z.record(z.string(), z.string()).optional(),
  /** The stage to build. Default: the last. */
  target: z.string().min(1).optional(),
  /** Default: no limit. */
  timeout_seconds: secondsSchema.optional(),
});
export type Build = z.infer<typeof buildSchema>;

/** Equal for builds from the same inputs. */
export function buildKey({ context, dockerfile, args = {}, target }: Build): string {
  const sorted = Object.entries(args).sort(([a], [b]) => compareText(a, b));
  const options = sorted.length > 0 || target !== undefined ? `\0${JSON.stringify([target, sorted])}` : "";
  return `${context} ${dockerfile}${options}`;
}

/** Built images are tagged in this repository, by what they were built from. */
export const BUILT_IMAGES = "evalfarm-build";

export const sandboxSettingsSchema = z.object({
  driver: driverChoiceSchema,
  /** `host`, an image's name, or null for the worker's default. */
  image: z.string().min(1).nullable(),
  build: buildSchema.nullable(),
  caps: capsSchema,
  /** The resources that a worker reserves for each sandbox, which may still use up to its caps. */
  reserve: z.object({ memory: capsSchema.shape.memory.nullable(), cpus: capsSchema.shape.cpus.nullable() }),
  /** A Docker runtime or a Kubernetes RuntimeClass, such as gVisor's. */
  runtime: z.string().nullable(),
  mounts: z.array(mountSchema),
  env: z.record(z.string(), z.string()),
  writable: z.boolean(),
  /** Set for agent tasks, which the operator must allow. */
  root: z.literal(true).optional(),
  /** Set for a job that runs no user's code, and so needs no sandbox: only `upstreams`. */
  none: z.literal(true).optional(),
  upstreams: z.array(upstreamNameSchema),
  /** The simulated user's upstream, which the worker must have and the app does not get. */
  user_upstream: upstreamNameSchema.optional(),
  /** These two are absent rather than empty, so that a resume finds the settings of an older run unchanged. */
  packages: z.array(registryNameSchema).optional(),
  hosts: hostChoiceSchema.optional(),
});
export type SandboxSettings = z.infer<typeof sandboxSettingsSchema>;

export function usesGateway({ upstreams, packages, hosts }: SandboxSettings): boolean {
  return upstreams.length > 0 || packages !== undefined || hosts !== undefined;
}

const interpreterSchema = z.object({ path: z.string(), version: z.string() }).nullable();

/** The exact image that a name resolved to when the run first needed it. */
export const imagePinSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("host"), python: interpreterSchema, node: interpreterSchema }),
  z.object({
    kind: z.literal("named"),
    name: z.string(),
    id: z.string(),
    /** For a pulled image: a reference that still leads to it after its tag has moved. */
    digest: z.string().optional(),
    /** For a built image on a shared farm: the blob from which other workers load it. */
    archive: hashSchema.optional(),
  }),
]);
export type ImagePin = z.infer<typeof imagePinSchema>;

export function describeImage(image: ImagePin): string {
  if (image.kind === "named") return `${image.name} (${image.id.slice(0, 19)})`;
  const interpreters = [image.python, image.node].flatMap((found) =>
    found ? `${found.path} ${found.version}` : [],
  );
  return `host (${interpreters.join(", ") || "no Python or Node"})`;
}
