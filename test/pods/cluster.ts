import { execFileSync } from "node:child_process";
import { onTestFinished } from "vitest";
import { NODE_ADDRESS } from "../deploy/rig.ts";
import { TEST_IMAGE } from "../support/engines.ts";

export const SANDBOXES = "evalfarm-sandboxes";

/** The variables of a worker's pod. */
export const IN_CLUSTER = {
  KUBERNETES_SERVICE_HOST: NODE_ADDRESS,
  KUBERNETES_SERVICE_PORT: "6443",
  EVALFARM_RELAY_IMAGE: TEST_IMAGE,
};

/** As the cluster's administrator. */
export function kubectl(command: string, input?: object, namespace = SANDBOXES) {
  const args = ["--namespace", namespace, ...command.split(" ")];
  return execFileSync("kubectl", args, {
    input: JSON.stringify(input),
    encoding: "utf8",
    stdio: "pipe",
  }).trim();
}

/** Creates an object for the length of the test. */
export function createForTest(object: object) {
  kubectl("create -f -", object);
  onTestFinished(() => void kubectl("delete --ignore-not-found -f -", object));
}

/** Stops enforcing the sandboxes' policy, until the returned function is called or the test ends. */
export function openNetwork() {
  execFileSync("firewall-sandboxes", ["-D"]);
  let isOpen = true;
  const close = () => {
    if (isOpen) execFileSync("firewall-sandboxes", ["-I"]);
    isOpen = false;
  };
  onTestFinished(close);
  return close;
}
