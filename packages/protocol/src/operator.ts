import { GIB, LIMITS } from "@evalfarm/util";
import * as z from "zod";
import { secondsSchema } from "./cases.ts";
import { sizeSchema } from "./config.ts";
import { type DriverName, capsSchema, driverNameSchema } from "./sandbox.ts";
import { upstreamTableSchema } from "./upstreams.ts";

const name = z.string().min(1);
const bytes = sizeSchema.pipe(z.int().positive());

const offerSchema = z
  .strictObject({
    default_image: name,
    /** Globs over the names of the images that a run may choose. */
    images: z.array(name),
    host_image: z.boolean(),
    builds: z.boolean(),
    mounts: z.array(z.string().startsWith("/", "must be an absolute path")),
    runtimes: z.array(name),
    /** For every sandbox whose run chooses none of `runtimes`. */
    runtime: name,
    weakest_driver: driverNameSchema,
  })
  .partial();

const ceilingsSchema = z
  .strictObject({
    memory: sizeSchema.pipe(capsSchema.shape.memory),
    cpus: z.number().positive(),
    pids: z.int().positive(),
    disk: bytes,
    output_limit: bytes,
    timeout_seconds: secondsSchema,
  })
  .partial();
export type Ceilings = z.infer<typeof ceilingsSchema>;

/** What an operator decides, and no submitted config can. A coordinator and its workers may share one file. */
export const operatorConfigSchema = z.strictObject({
  upstreams: z.record(z.string(), upstreamTableSchema).default({}),
  sandbox: offerSchema.prefault({}),
  ceilings: ceilingsSchema.prefault({}),
  worker: z
    .strictObject({
      memory: sizeSchema.pipe(capsSchema.shape.memory).optional(),
      cpus: z.number().positive().optional(),
      cache: bytes.default(8 * GIB),
    })
    .prefault({}),
  coordinator: z
    .strictObject({
      retention_days: z.number().positive().optional(),
      requests_per_second: z.int().positive().default(500),
      upload_limit: bytes.pipe(z.int().max(LIMITS.snapshotBytes)).default(LIMITS.snapshotBytes),
    })
    .prefault({}),
});
export type OperatorConfig = z.infer<typeof operatorConfigSchema>;

/** Why a worker with this driver may not serve, if it may not. */
export function driverRefusal(driver: DriverName, { sandbox }: OperatorConfig): string | undefined {
  if (driver === "docker" || (sandbox.weakest_driver !== "docker" && !sandbox.runtime)) return undefined;
  const key = sandbox.runtime ? `runtime = "${sandbox.runtime}"` : 'weakest_driver = "docker"';
  return `The operator's config has ${key}, and this worker has ${driver}. Give it an engine and --driver docker.`;
}
