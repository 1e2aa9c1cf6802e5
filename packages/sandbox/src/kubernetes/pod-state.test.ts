import { expect, test } from "vitest";
import { disruptionOf, podStateSchema } from "./pod-state.ts";

const disruption = (status: object) =>
  disruptionOf(podStateSchema.parse({ metadata: { resourceVersion: "1" }, status }));

test("only an eviction for the pod's own disk use is the fault of what ran in it", () => {
  const evicted = (message: string) => disruption({ reason: "Evicted", message })?.isOverDiskLimit;
  expect(evicted("Pod ephemeral local storage usage exceeds the total limit of containers 16Mi.")).toBe(true);
  expect(evicted('Container sandbox exceeded its local ephemeral storage limit "16Mi".')).toBe(true);
  expect(evicted("The node was low on resource: ephemeral-storage.")).toBe(false);
  expect(evicted("The node was low on resource: memory.")).toBe(false);
});

test("a preemption counts from the moment that it is announced, unless it is called off", () => {
  const announced = (status: string) =>
    disruption({ conditions: [{ type: "DisruptionTarget", status, reason: "PreemptionByScheduler" }] });
  expect(announced("True")?.message).toContain("PreemptionByScheduler");
  expect(announced("False")).toBeUndefined();
});

test.for(["containerStatuses", "ephemeralContainerStatuses"])("a node's restart shows in %s", (field) => {
  const ended = (reason: string) =>
    disruption({ [field]: [{ name: "any", state: { terminated: { exitCode: 255, reason } } }] });
  for (const reason of ["Unknown", "ContainerStatusUnknown"]) {
    expect(ended(reason)?.message).toContain(reason);
  }
  for (const reason of ["Error", "Completed", "OOMKilled"]) expect(ended(reason)).toBeUndefined();
});
