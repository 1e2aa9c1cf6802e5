import { UserError } from "@evalfarm/util";
import * as z from "zod";

const explained = { reason: z.string().default(""), message: z.string().default("") };

const containerSchema = z.object({
  name: z.string(),
  imageID: z.string().default(""),
  state: z.object({
    waiting: z.object(explained).optional(),
    running: z.object({}).optional(),
    terminated: z.object({ exitCode: z.number(), ...explained }).optional(),
  }),
});
export type ContainerStatus = z.infer<typeof containerSchema>;
export type Termination = NonNullable<ContainerStatus["state"]["terminated"]>;

const containersSchema = z.array(containerSchema).default([]);

export const podStateSchema = z.object({
  metadata: z.object({ resourceVersion: z.string(), deletionTimestamp: z.string().optional() }),
  status: z.object({
    conditions: z.array(z.object({ type: z.string(), status: z.string(), ...explained })).default([]),
    initContainerStatuses: containersSchema,
    containerStatuses: containersSchema,
    ephemeralContainerStatuses: containersSchema,
    ...explained,
  }),
});
export type PodState = z.infer<typeof podStateSchema>;

const PULL_FAILURE = /^(?:ErrImage|ImagePullBackOff|InvalidImageName|ImageInspectError|RegistryUnavailable)/;
/** The kubelet tells this eviction from one for its node's sake only by the message. */
const OVER_DISK_LIMIT = /ephemeral local storage usage exceeds|exceeded its local ephemeral storage limit/;

/** The reasons for which a container ends by itself. After its node has restarted, the reason is "Unknown". */
const OWN_ENDINGS = ["Completed", "Error", "OOMKilled", "StartError", "ContainerCannotRun"];

/** The cluster took a pod away. That is no fault of what ran in it, unless `isOverDiskLimit`. */
export class PodDisrupted extends Error {
  readonly isOverDiskLimit: boolean;

  constructor(cause: string) {
    super(`The sandbox's pod was stopped from outside: ${cause}`);
    this.isOverDiskLimit = OVER_DISK_LIMIT.test(cause);
  }
}

export function disruptionOf({ metadata, status }: PodState): PodDisrupted | undefined {
  const target = status.conditions.find((each) => each.type === "DisruptionTarget" && each.status === "True");
  const { reason, message } = target ?? status;
  if (reason) return new PodDisrupted(message ? `${reason}: ${message}` : reason);
  if (metadata.deletionTimestamp) return new PodDisrupted("it was deleted");
  const lost = [...status.containerStatuses, ...status.ephemeralContainerStatuses]
    .map(({ state }) => state.terminated)
    .find((ended) => ended && !OWN_ENDINGS.includes(ended.reason));
  return lost && new PodDisrupted(`its node lost a container (${lost.reason}, exit code ${lost.exitCode})`);
}

export function containerOf({ status }: PodState, name: string): ContainerStatus | undefined {
  const all = [status.initContainerStatuses, status.containerStatuses, status.ephemeralContainerStatuses];
  return all.flat().find((container) => container.name === name);
}

/** The container, once it runs or has ended. Throws if the node cannot create it. */
export function createdContainer(state: PodState, name: string): ContainerStatus | undefined {
  const container = containerOf(state, name);
  const { waiting, running, terminated } = container?.state ?? {};
  if (running ?? terminated) return container;
  if (waiting && PULL_FAILURE.test(waiting.reason)) {
    throw new UserError(
      `The cluster cannot pull an image: ${waiting.message || waiting.reason}. Check its name. ` +
        "For a private registry, give imagePullSecrets to the default service account of the sandboxes' namespace.",
    );
  }
  if (waiting?.reason.endsWith("Error")) {
    throw new Error(`The node could not create the sandbox: ${waiting.message || waiting.reason}`);
  }
  return undefined;
}

/** Why the pod has no node yet, or undefined if it has one. */
export function schedulingProblem({ status }: PodState): string | undefined {
  const scheduled = status.conditions.find(({ type }) => type === "PodScheduled");
  return scheduled?.status === "True" ? undefined : scheduled?.message || "no scheduler has looked at it";
}
