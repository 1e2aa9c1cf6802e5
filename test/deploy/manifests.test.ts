import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { manifestsCopy, output, run } from "./rig.ts";

const DRY_RUN = ["--dry-run=server", "--validate=strict"];

let folder: string;
let objects: ReturnType<typeof JSON.parse>[];
const ofKind = (kind: string) => objects.filter((object) => object.kind === kind);
const podOf = (name: string) =>
  ofKind("Deployment").find(({ metadata }) => metadata.name === name).spec.template;

/** A Deployment's dry run admits no pod, so this asks for one. */
function admit(name: string, namespace: string, without = "") {
  const { metadata, spec } = podOf(name);
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { ...metadata, name },
    spec: { ...spec, [without]: undefined },
  };
  return run("kubectl", ["create", ...DRY_RUN, "-n", namespace, "-f", "-"], { input: JSON.stringify(pod) });
}

// Only this file uses the API server, which is never idle.
afterAll(() => run("sh", ["-c", "kill -KILL $EVALFARM_API_SERVER_PIDS"]));

beforeAll(async () => {
  folder = await manifestsCopy("dry-run");
  // A dry run makes no namespace for the objects that follow it.
  await run("kubectl", ["apply", "-f", join(folder, "namespace.yaml")]);
  await run("kubectl", ["create", "namespace", "restricted"]);
  await run("kubectl", ["label", "namespace", "restricted", "pod-security.kubernetes.io/enforce=restricted"]);
  for (const namespace of ["evalfarm", "restricted"]) {
    await run("kubectl", ["create", "serviceaccount", "default", "-n", namespace]);
  }
  const applied = await output("kubectl", [
    "apply",
    ...DRY_RUN,
    "--warnings-as-errors",
    "-k",
    folder,
    "-o",
    "json",
  ]);
  objects = JSON.parse(applied).items;
});

it("the API server accepts every object", () => {
  expect(new Set(objects.map(({ kind }) => kind))).toEqual(
    new Set([
      "Namespace",
      "ConfigMap",
      "Secret",
      "Service",
      "PersistentVolumeClaim",
      "Deployment",
      "HorizontalPodAutoscaler",
      "NetworkPolicy",
    ]),
  );
});

it("the same dry run refuses a misspelt field and a bad value", async () => {
  const rendered = await output("kubectl", ["kustomize", folder]);
  const apply = (input: string) => run("kubectl", ["apply", ...DRY_RUN, "-f", "-"], { input });
  await expect(apply(rendered.replace("readinessProbe", "readynessProbe"))).rejects.toThrow(
    /readynessProbe"/,
  );
  await expect(apply(rendered.replace("maxReplicas: 10", "maxReplicas: 1"))).rejects.toThrow(
    /maxReplicas: Invalid/,
  );
});

it("only the engine needs more than the restricted standard allows", async () => {
  await admit("coordinator", "restricted");
  await admit("redis", "restricted");
  await admit("worker", "restricted", "initContainers");
  await expect(admit("worker", "restricted")).rejects.toThrow(/privileged \(container "engine"/);
  await admit("worker", "evalfarm");
});

it("a worker's pod outlasts its drain, and its engine outlasts the worker", () => {
  const { terminationGracePeriodSeconds, containers, initContainers } = podOf("worker").spec;
  const drain = Number(/--drain-seconds=(\d+)/.exec(containers[0].args.join(" "))![1]);
  expect(terminationGracePeriodSeconds).toBeGreaterThanOrEqual(drain + 30);
  expect(initContainers).toMatchObject([{ name: "engine", restartPolicy: "Always" }]);
});

it("the policies let through what the farm needs, and nothing else between its pods", () => {
  const names = ["coordinator", "redis", "worker"];
  const selects = (selector: { matchLabels?: object } | undefined, name: string) =>
    selector &&
    Object.entries(selector.matchLabels ?? {}).every(
      ([key, value]) => podOf(name).metadata.labels[key] === value,
    );
  const allows = (type: "Ingress" | "Egress", name: string, peer: string, port: number) => {
    const specs = ofKind("NetworkPolicy")
      .map(({ spec }) => spec)
      .filter((spec) => selects(spec.podSelector, name) && spec.policyTypes.includes(type));
    const rules = specs.flatMap((spec) => spec[type.toLowerCase()] ?? []);
    return (
      specs.length === 0 ||
      rules.some(
        ({ ports, from, to }) =>
          (ports?.some((allowed: { port: number }) => allowed.port === port) ?? true) &&
          ((from ?? to)?.some((other: { podSelector?: object }) => selects(other.podSelector, peer)) ?? true),
      )
    );
  };
  const open = names.flatMap((from) =>
    names.flatMap((to) => {
      const port = podOf(to).spec.containers[0].ports[0].containerPort;
      return allows("Egress", from, to, port) && allows("Ingress", to, from, port) ? [`${from} > ${to}`] : [];
    }),
  );
  expect(open).toEqual(["coordinator > redis", "worker > coordinator", "worker > redis"]);
});

it("secrets are random, private and made once", async () => {
  const secrets = (copy: string) =>
    readFileSync(join(copy, "secrets.env"), "utf8").match(/(?<==)[0-9a-f]{64}$/gm)!;
  const first = secrets(folder);
  expect(new Set([...first, ...secrets(await manifestsCopy("another"))]).size).toBe(4);
  expect(statSync(join(folder, "secrets.env")).mode & 0o077).toBe(0);
  await run(join(folder, "make-secrets.sh"), []);
  expect(secrets(folder)).toEqual(first);
});
