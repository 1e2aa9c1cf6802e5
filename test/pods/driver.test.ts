import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { GATEWAY_PORT } from "@evalfarm/protocol";
import { GIB, MIB } from "@evalfarm/util";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { NODE_ADDRESS, output, run } from "../deploy/rig.ts";
import { python, sh } from "../sandbox/support/job.ts";
import { buildOwnerProgram, newOwner, OwnerProcess } from "../sandbox/support/owner.ts";
import { newSleeper, objectsOf } from "../sandbox/support/traces.ts";
import { TEST_IMAGE } from "../support/engines.ts";
import { until } from "../support/until.ts";
import { IN_CLUSTER, SANDBOXES, createForTest, kubectl, openNetwork } from "./cluster.ts";

buildOwnerProgram();

let owner: OwnerProcess;
beforeAll(async () => {
  owner = new OwnerProcess({ env: { ...IN_CLUSTER, FAST_TIMEOUTS: "240000" } });
  await owner.call("open", "kubernetes");
  await owner.call("pin", TEST_IMAGE);
});
afterAll(() => owner.stop());

const open = (env: object = IN_CLUSTER) => newOwner({ env: { ...env } }).call("open", "kubernetes");

/** Starts a command that never ends. */
async function startSleeper(of = owner, job = {}) {
  await until(() => expect(objectsOf(of, "pods")).toEqual([]));
  const sleeper = newSleeper();
  const ending = of.run({ command: sleeper.command, ...job }).catch((error: Error) => error);
  await sleeper.started();
  return { sleeper, ending, pod: objectsOf(of, "pods")[0]! };
}

describe("the network", () => {
  async function listener() {
    const server = createServer((socket) => socket.destroy()).listen(0, NODE_ADDRESS);
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const { port } = server.address() as AddressInfo;
    return `import socket; link = socket.socket(); link.settimeout(1); print(link.connect_ex(("${NODE_ADDRESS}", ${port})) == 0)`;
  }

  test("where no policy is enforced, a new worker is refused, and a running one stops until it is", async () => {
    const close = openNetwork();
    const message = /is not closed: a pod reached 10.200.0.1:\d+ and 10.200.0.1:6443\. Use a network plugin/;
    await Promise.all([
      expect(open()).rejects.toMatchObject({ isUserError: true, message: expect.stringMatching(message) }),
      expect(owner.run(sh("true"))).rejects.toThrow(message),
    ]);
    expect(await owner.call("isUp")).toBe(false);
    close();
    await until(async () => expect(await owner.call("isUp")).toBe(true));
  });

  test("where a policy is applied late, the command waits for it, and has only the gateway", async () => {
    const close = openNetwork();
    const code = `${await listener()}
link = socket.create_connection(("127.0.0.1", ${GATEWAY_PORT})); link.send(open("a", "rb").read()); print(link.recv(9).decode())`;
    const printed = owner.output(python(code, { gateway: true, workspace: { a: "hello" } }));
    await until(() =>
      expect(kubectl("get pods -o jsonpath={..initContainerStatuses..state}")).toContain("running"),
    );
    await new Promise((resolve) => setTimeout(resolve, 4000));
    close();
    expect(await printed).toBe("False\nhello\n");
  });

  test("a policy that allows anything, or none that denies everything, is refused", async () => {
    const spec = { podSelector: {}, policyTypes: ["Egress"], egress: [{ ports: [{ port: 53 }] }] };
    createForTest({
      apiVersion: "networking.k8s.io/v1",
      kind: "NetworkPolicy",
      metadata: { name: "dns" },
      spec,
    });
    await expect(open()).rejects.toThrow("its NetworkPolicy dns allows traffic");
    kubectl("delete networkpolicies dns deny-all");
    onTestFinished(() => run("kubectl", ["apply", "-f", "k8s/sandboxes.yaml"]).then(() => {}));
    await expect(open()).rejects.toThrow("no NetworkPolicy denies all");
  });
});

test("a worker outside a cluster, or without its role, is told so", async () => {
  await expect(open({})).rejects.toThrow("not in a pod with a service-account token");
  await expect(open({ ...IN_CLUSTER, EVALFARM_SANDBOX_NAMESPACE: "default" })).rejects.toThrow(
    /cannot patch resource "leases".*k8s\/ has/,
  );
});

test("a pod has its runtime class and no token, its record has no input, and its eviction is our fault", async () => {
  createForTest({
    apiVersion: "node.k8s.io/v1",
    kind: "RuntimeClass",
    metadata: { name: "plain" },
    handler: "runc",
  });
  const { sleeper, ending, pod } = await startSleeper(owner, {
    runtime: "plain",
    env: { KEY: "only-for-the-app" },
  });
  const record = kubectl(`get ${pod} -o json`);
  expect(JSON.parse(record).spec).toMatchObject({ runtimeClassName: "plain", enableServiceLinks: false });
  for (const text of ["only-for-the-app", sleeper.command[1], "serviceaccount"]) {
    expect(record).not.toContain(text);
  }

  const name = pod.split("/")[1];
  const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name } };
  kubectl(`create --raw /api/v1/namespaces/${SANDBOXES}/pods/${name}/eviction -f -`, eviction);
  expect(await ending).toMatchObject({
    message: expect.stringContaining("stopped from outside: EvictionByEvictionAPI"),
  });
  expect(sleeper.pids()).toEqual([]);
});

test("a pod over its memory cap is the app's fault, and no file of the node's is writable", async () => {
  const script = `for file in /dev/termination-log /evalfarm/etc/locked/* /evalfarm/etc/locked/termination-log /etc/hosts; do
    (echo x >>$file) 2>/dev/null && echo $file; done; python3 -c 'b"x" * (400 << 20)'; true`;
  expect(await owner.run(sh(script, { caps: { memory: 64 * MIB } }))).toMatchObject({
    ending: "out_of_memory",
    stdout: "",
  });
});

test("a pod that cannot be created, scheduled or pulled is an error that says why", async () => {
  const mounts = [{ source: "/usr/share", target: "/data" }];
  await expect(owner.run(sh("true", { mounts }))).rejects.toThrow("cannot mount a worker's files at /data");
  await expect(owner.run(sh("true", { runtime: "absent" }))).rejects.toThrow(
    'RuntimeClass "absent" not found',
  );
  await expect(owner.call("pin", TEST_IMAGE, "absent")).rejects.toThrow('RuntimeClass "absent" not found');
  await until(() => expect(kubectl("get pods -o name")).toBe(""));
  await expect(owner.run(sh("true", { caps: { memory: 4096 * GIB } }))).rejects.toMatchObject({
    isNoRoom: false,
    message: expect.stringMatching(/No node took.*Insufficient memory/),
  });
  await expect(owner.call("pin", "127.0.0.1:5000/absent")).rejects.toMatchObject({
    isUserError: true,
    message: expect.stringMatching(/cannot pull an image.*127.0.0.1:5000\/absent/),
  });
});

test("a pod waits for room only if other sandboxes hold it", async () => {
  const { ending, pod } = await startSleeper();
  const withMemory = (memory: number) => owner.run(sh("true", { caps: { memory } }));
  await expect(withMemory(4096 * GIB)).rejects.toMatchObject({ isNoRoom: true });
  kubectl(`delete ${pod}`);
  await ending;

  const hard = { "limits.memory": "1Gi" };
  createForTest({ apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "small" }, spec: { hard } });
  const status = { hard, used: { "limits.memory": "0" } };
  kubectl(`patch quota small --subresource status --type merge -p ${JSON.stringify({ status })}`);
  await expect(withMemory(2 * GIB)).rejects.toMatchObject({
    isUserError: true,
    message: expect.stringContaining("exceeded quota"),
  });
});

test("a timeout stands if the pod's connections answer, even with its input unread", async () => {
  const jobs = [{ gateway: true as const }, { stdin: Buffer.alloc(32 * MIB) }];
  const results = await Promise.all(
    jobs.map((job) => owner.run(sh("sleep 300", { timeoutMs: 2000, ...job }))),
  );
  expect(results.map(({ ending }) => ending)).toEqual(["timed_out", "timed_out"]);
});

test("a run keeps its pinned image after the tag has moved", async () => {
  const name = "127.0.0.1:5000/moving:1";
  async function publish(version: string) {
    const input = `FROM stand-in/pause\nENV VERSION=${version}`;
    await run("docker", ["build", "--tag", name, "-"], { input });
    return /sha256:\w+/.exec(await output("docker", ["push", name]))![0];
  }
  const first = await publish("first");
  const image = await owner.call("pin", name);
  expect(image).toEqual({ kind: "named", name, id: first, digest: `127.0.0.1:5000/moving@${first}` });
  await publish("second");
  await run("ctr", ["--namespace", "k8s.io", "images", "pull", "--plain-http", name]);
  expect(await owner.output(sh("echo $VERSION", { image }))).toBe("first\n");

  const docker = newOwner({ env: { DOCKER_HOST: process.env.DOCKER_HOST! } });
  await docker.call("open", "docker");
  await docker.call("ensure", image);

  // An image that no registry has is checked by its id.
  const other = { kind: "named", name: TEST_IMAGE, id: first } as const;
  await expect(owner.run(sh("true", { image: other }))).rejects.toThrow("is another image");
  await owner.call("pin", TEST_IMAGE);
});

test("the reaper removes the pods of a dead or silent worker, and no others", async () => {
  const doomed = newOwner({ env: IN_CLUSTER });
  await doomed.call("open", "kubernetes");
  await doomed.call("pin", TEST_IMAGE);
  const [orphan, live] = await Promise.all([startSleeper(doomed), startSleeper()]);
  for (const [name, ageMs] of Object.entries({ silent: 600_000, remote: 0 })) {
    const renewTime = new Date(Date.now() - ageMs).toISOString().replace("Z", "000Z");
    const metadata = { name, labels: { "evalfarm.owner": "0123456789ab-1-1-01234567" } };
    createForTest({
      apiVersion: "coordination.k8s.io/v1",
      kind: "Lease",
      metadata,
      spec: { renewTime, leaseDurationSeconds: 120 },
    });
  }
  await doomed.kill();
  await owner.call("reap");
  await until(() => expect([...orphan.sleeper.pids(), ...objectsOf(doomed, "pods,leases")]).toEqual([]));
  expect(kubectl("get leases silent remote --ignore-not-found -o name")).toBe(
    "lease.coordination.k8s.io/remote",
  );
  expect(live.sleeper.pids()).toHaveLength(1);

  kubectl(`delete ${live.pod} --wait=false`);
  expect(await live.ending).toMatchObject({
    message: expect.stringContaining("stopped from outside: it was deleted"),
  });
});
