import { GIB, LIMITS } from "@evalfarm/util";
import * as z from "zod";
import { secondsSchema } from "./cases.ts";
import { sizeSchema } from "./config.ts";
import { hostPatternSchema, registriesSchema, registryNameSchema } from "./network.ts";
import { type DriverName, capsSchema, driverNameSchema, runsContainers } from "./sandbox.ts";
import { upstreamTableSchema } from "./upstreams.ts";

const name = z.string().min(1);
const absolutePath = z.string().startsWith("/", "must be an absolute path");
const memorySchema = sizeSchema.pipe(capsSchema.shape.memory);
const bytes = sizeSchema.pipe(z.int().positive());

const allowedSandboxSchema = z
  .strictObject({
    default_image: name.describe(
      "The image of a run that names none. Default: `host` if it is allowed, else `node:22-bookworm`.",
    ),
    images: z.array(name).describe("Globs of the other images that a run may name. Default: any."),
    host_image: z.boolean().describe("Allow the `host` image, which is the only one that bubblewrap has."),
    builds: z.boolean().describe("Allow image builds. A build runs as root, with the network and no limits."),
    root: z.boolean().describe("Allow agent tasks, which run as root on a writable root file system."),
    mounts: z.array(absolutePath).describe("Folders that a run may mount, whole or in part."),
    runtimes: z.array(name).describe("The runtimes that a run may choose."),
    runtime: name.describe(
      "The runtime of a run that chooses none: a Docker runtime, such as gVisor's `runsc`, or a pod's `runtimeClassName`.",
    ),
    packages: z.array(registryNameSchema).describe("The registries that a run may use. Default: all."),
    hosts: z
      .array(hostPatternSchema)
      .describe("Hosts that a run may ask for. One without a wildcard may have a private address."),
    any_host: z.boolean().describe("Allow a run to ask for any other public host."),
    weakest_driver: driverNameSchema
      .exclude(["kubernetes"])
      .describe("`docker` keeps bubblewrap workers out of the farm. Pods count as Docker."),
  })
  .partial();

const ceilingsSchema = z
  .strictObject({
    memory: memorySchema.describe("The highest `memory`."),
    cpus: z.number().positive().describe("The highest `cpus`."),
    pids: z.int().positive().describe("The highest `pids`."),
    disk: bytes.describe("The highest `disk`."),
    output_limit: bytes.describe("The highest `output_limit`."),
    timeout_seconds: secondsSchema.describe("The longest timeout."),
  })
  .partial();
export type Ceilings = z.infer<typeof ceilingsSchema>;

const workerSchema = z.strictObject({
  memory: memorySchema
    .optional()
    .describe(
      "The memory that its jobs may reserve. Default: that of the machine that runs the sandboxes, such as Docker Desktop's.",
    ),
  cpus: z
    .number()
    .positive()
    .optional()
    .describe("The cores that they may reserve. Default: that machine's."),
  cache: bytes
    .default(8 * GIB)
    .describe("The blob cache's size. Default: 8 GiB. Blobs used in the last ten minutes stay."),
  image_cache: bytes
    .optional()
    .describe(
      "The size of the images that evalfarm pulled, built or loaded, above which it removes the least recently used, but never one that you had or tagged, or a build's base image. Default: 50 GiB on a shared farm. A local run removes none.",
    ),
});

const coordinatorSchema = z.strictObject({
  retention_days: z.number().positive().optional().describe("Delete runs this long after they stop."),
  requests_per_second: z
    .int()
    .positive()
    .default(500)
    .describe("The rate limit per token, except workers', and per address without a valid token."),
  upload_limit: bytes
    .pipe(z.int().max(LIMITS.snapshotBytes))
    .default(LIMITS.snapshotBytes)
    .describe("The maximum size of one uploaded file. It can only be lowered from 4 GiB."),
});

export const operatorConfigSchema = z
  .strictObject({
    upstreams: z
      .record(z.string(), upstreamTableSchema)
      .default({})
      .describe(
        "Model endpoints and services, by name. Each provider, such as `anthropic`, has one that needs no entry.",
      ),
    registries: registriesSchema.prefault({}).describe("Where the gateway gets packages."),
    sandbox: allowedSandboxSchema
      .prefault({})
      .describe(
        "What runs may use. By default a farm allows no host image, build, root, mount, runtime or unnamed host, and a local run allows them all.",
      ),
    ceilings: ceilingsSchema
      .prefault({})
      .describe("A worker rejects a run whose limits are higher than these, even by default."),
    worker: workerSchema.prefault({}).describe("A worker's resources."),
    coordinator: coordinatorSchema.prefault({}).describe("The coordinator's limits."),
  })
  .describe(
    "The settings that no submitted config can change. A coordinator and its workers may share one file.",
  );
export type OperatorConfig = z.infer<typeof operatorConfigSchema>;

/** The error message for a worker whose driver the operator's config forbids, or undefined if it is allowed. */
export function driverRefusal(driver: DriverName, { sandbox }: OperatorConfig): string | undefined {
  if (runsContainers(driver) || (sandbox.weakest_driver !== "docker" && !sandbox.runtime)) return undefined;
  const key = sandbox.runtime ? `runtime = "${sandbox.runtime}"` : 'weakest_driver = "docker"';
  return `The operator's config has ${key}, and this worker has ${driver}. Give it an engine and --driver docker.`;
}
