import {
  DEFAULT_CAPS,
  type DriverChoice,
  type DriverName,
  HOST_IMAGE,
  decodeText,
  describeImage,
  driverNameSchema,
} from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import { JobQueue, connectRedis } from "@evalfarm/queue";
import { type Sandbox, openSandbox, probeRequest } from "@evalfarm/sandbox";
import { type Logger, pino } from "pino";
import { withCleanup } from "../cleanup.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { INSTALL_REDIS, findRedisProgram, startRedis } from "../farm/redis.ts";
import { scratchFolder } from "../farm/scratch.ts";
import { Output } from "../terminal/output.ts";

interface CheckDetail {
  detail: string[];
  /** For a driver: whether it can run `image = "host"`, which needs no download. */
  host_image?: boolean;
  /** For a driver: the caps that it does not fully enforce. */
  cap_gaps?: string[];
}

interface DoctorCheck extends CheckDetail {
  name: string;
  ok: boolean;
}

export interface DoctorFlags {
  json?: boolean;
  driver?: DriverChoice;
}

/** Runs a trial command in the host image. It pulls nothing, so a driver without that image is reported as untried. */
async function tryHostImage(sandbox: Sandbox): Promise<{ ran: boolean; summary: string }> {
  const image = await sandbox.pinImage(HOST_IMAGE).catch(messageOf);
  if (typeof image === "string") return { ran: false, summary: `no sandbox was tried: ${image}` };
  const request = { ...probeRequest(image, ["true"]), writable: true };
  const { ending, exitCode, stderr } = await sandbox.run(request);
  if (exitCode !== 0) {
    throw new Error(`a trial sandbox ended as ${ending} ${exitCode}: ${decodeText(stderr)}`);
  }
  return { ran: true, summary: `ran a command in image ${describeImage(image)}` };
}

function checkDriver(name: DriverName, logger: Logger): Promise<CheckDetail> {
  return withCleanup(async (defer) => {
    const { sandbox } = await openSandbox(name, { logger });
    defer(() => sandbox.close());
    const { description, capGaps } = sandbox;
    const enforced = Object.keys(DEFAULT_CAPS).filter((cap) => !capGaps.some((gap) => gap.cap === cap));
    const { ran, summary } = await tryHostImage(sandbox);
    const enforces = `enforces: ${[...enforced, "timeout_seconds"].join(", ")}`;
    const gaps = capGaps.map(({ cap, detail }) => `does not fully enforce ${cap}: ${detail}`);
    return {
      detail: [description, summary, enforces, ...gaps],
      host_image: ran,
      cap_gaps: capGaps.map(({ cap }) => cap),
    };
  });
}

async function checkRedis(hasEngine: boolean, logger: Logger): Promise<CheckDetail> {
  const program = findRedisProgram();
  if (!program && hasEngine) {
    return { detail: [`not on PATH, so each run starts it in a container. To avoid that: ${INSTALL_REDIS}`] };
  }
  if (!program) throw new Error(`not on PATH, and no engine could run it. Install it with: ${INSTALL_REDIS}`);
  return withCleanup(async (defer) => {
    const redis = await startRedis(await scratchFolder(defer), logger);
    defer(() => redis.stop());
    const connection = await connectRedis(redis.address, logger);
    defer(() => connection.disconnect());
    const queue = new JobQueue(connection, "doctor");
    defer(() => queue.close());
    await queue.remove("none");
    return { detail: [`${program} starts and serves a queue`] };
  });
}

function outcomeOf(name: string, checking: Promise<CheckDetail>): Promise<DoctorCheck> {
  return checking.then(
    (found) => ({ name, ok: true, ...found }),
    (error: unknown) => ({ name, ok: false, detail: [messageOf(error)] }),
  );
}

export async function doctorCommand({ driver = "auto", ...flags }: DoctorFlags): Promise<ExitCode> {
  const output = new Output(flags);
  const logger = pino({ level: "silent" });
  // `auto` never takes pods.
  const names = driverNameSchema.options.filter((name) => name !== "kubernetes" || name === driver);
  const drivers = await Promise.all(names.map((name) => outcomeOf(name, checkDriver(name, logger))));
  const hasEngine = drivers.some((check) => check.ok && check.name === "docker");
  // A worker in a pod uses its farm's Redis.
  const isInPod = driver === "kubernetes";
  const redis = isInPod ? [] : [await outcomeOf("redis", checkRedis(hasEngine, logger))];
  const chosen =
    drivers.find((check) => check.ok && (driver === "auto" || check.name === driver))?.name ?? null;
  const [docker, bubblewrap] = drivers.map((check) => check.cap_gaps);
  const isFasterOnHost = driver === "auto" && docker && bubblewrap?.every((cap) => docker.includes(cap));
  const ready = redis.every(({ ok }) => ok) && chosen !== null;

  const checks = [...drivers, ...redis];
  for (const { name, ok, detail } of checks) {
    output.result(`${ok ? "ok" : "NO"}  ${name.padEnd(12)}${detail.join(`\n${" ".repeat(16)}`)}`);
  }
  output.result(
    ready
      ? `Ready: --driver ${driver} takes ${chosen}${isFasterOnHost ? ", or bubblewrap for a local run in the host image" : ""}.`
      : `Not ready: a run needs ${isInPod ? "" : "Redis and "}a driver. Each NO above says how to fix it.`,
  );
  output.document({ ready, driver: chosen, checks });
  return ready ? EXIT.done : EXIT.failure;
}
