import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { manifestsCopy, output, run, setMigrating } from "./rig.ts";

const DRY_RUN = ["--dry-run=server", "--validate=strict"];
const NAMESPACES = ["evalfarm", "evalfarm-sandboxes", "evalfarm-tasks"];

let folder: string;
let objects: ReturnType<typeof JSON.parse>[];
const ofKind = (kind: string) => objects.filter((object) => object.kind === kind);
const podOf = (name: string) =>
  ofKind("Deployment").find(({ metadata }) => metadata.name === name).spec.template;

/** A workload's dry run admits no pod, so this asks for one. */
function admit({ metadata, spec }: { metadata: object; spec: object }, namespace = "evalfarm") {
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { ...metadata, name: "trial" }, spec };
  return run("kubectl", ["create", ...DRY_RUN, "-n", namespace, "-f", "-"], { input: JSON.stringify(pod) });
}

async function dryRun(copy: string) {
  const flags = [...DRY_RUN, "--warnings-as-errors", "-o", "json"];
  return JSON.parse(await output("kubectl", ["apply", ...flags, "-k", copy])).items as typeof objects;
}

// Only this file uses the API server, which is never idle.
afterAll(() => run("sh", ["-c", "kill -KILL $EVALFARM_API_SERVER_PIDS"]));

beforeAll(async () => {
  folder = await manifestsCopy("dry-run");
  // A dry run makes no namespace for the objects that follow it.
  for (const name of ["namespace", "sandboxes", "tasks"]) {
    await run("kubectl", ["apply", "-f", join(folder, `${name}.yaml`)]);
  }
  for (const namespace of NAMESPACES) {
    await run("kubectl", ["create", "serviceaccount", "default", "-n", namespace]);
  }
  objects = await dryRun(folder);
});

it("the API server accepts every object", () => {
  expect(new Set(objects.map(({ kind }) => kind))).toEqual(
    new Set([
      "Namespace",
      "ConfigMap",
      "Secret",
      "Service",
      "ServiceAccount",
      "Role",
      "RoleBinding",
      "PodDisruptionBudget",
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

it("the farm meets the restricted standard, and no namespace admits a privileged pod", async () => {
  for (const name of ["coordinator", "redis", "worker"]) await admit(podOf(name));
  const spec = { containers: [{ name: "engine", image: "docker", securityContext: { privileged: true } }] };
  for (const namespace of NAMESPACES) {
    const level = namespace === "evalfarm-tasks" ? "baseline" : "restricted";
    await expect(admit({ metadata: {}, spec }, namespace)).rejects.toThrow(`violates PodSecurity "${level}`);
  }
});

it("a worker can read no secret, change no policy, and create no pod beside the farm's", async () => {
  const may = (action: string) =>
    output("kubectl", `auth can-i ${action} --as system:serviceaccount:evalfarm:worker`.split(" ")).catch(
      ({ stdout }: { stdout: string }) => stdout.trim(),
    );
  const forbidden = [
    "get secrets -n evalfarm-sandboxes",
    "delete networkpolicies -n evalfarm-tasks",
    "create pods -n evalfarm",
  ];
  expect(await Promise.all(["create pods -n evalfarm-sandboxes", ...forbidden].map(may))).toEqual([
    "yes",
    "no",
    "no",
    "no",
  ]);
});

it("the upgrade keeps the old volume, and copies it while no coordinator runs", async () => {
  const copy = await manifestsCopy("upgrade");
  setMigrating(copy, true);
  const upgrade = await dryRun(copy);
  const find = (kind: string, name: string) =>
    upgrade.find((each) => each.kind === kind && each.metadata.name === name);
  expect(find("Deployment", "coordinator").spec.replicas).toBe(0);
  expect(find("PersistentVolumeClaim", "coordinator")).toBeDefined();
  const { template } = find("Job", "migrate").spec;
  const { image, envFrom } = podOf("coordinator").spec.containers[0];
  expect(template.spec.containers).toMatchObject([{ image, envFrom }]);
  await admit(template);
});

it("a worker's pod outlasts its drain", () => {
  const { terminationGracePeriodSeconds, containers } = podOf("worker").spec;
  const drain = Number(/--drain-seconds=(\d+)/.exec(containers[0].args.join(" "))![1]);
  expect(terminationGracePeriodSeconds).toBeGreaterThanOrEqual(drain + 30);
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
      .filter(({ metadata }) => metadata.namespace === "evalfarm")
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
  expect(open).toEqual([
    "coordinator > coordinator",
    "coordinator > redis",
    "worker > coordinator",
    "worker > redis",
  ]);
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
