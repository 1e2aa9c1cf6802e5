import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { connect, createServer as createTcpServer } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { startPostgres } from "../support/postgres.ts";
import { startS3 } from "../support/s3.ts";
import {
  NODE_ADDRESS,
  PATIENTLY,
  RIG,
  evalfarm,
  manifestsCopy,
  metric,
  output,
  run,
  setMigrating,
  slowEval,
  sweep,
} from "./rig.ts";

const farm = { url: "", token: "" };

const kubectl = (command: string, input = "") => output("kubectl", command.split(" "), { input });
const create = (...items: object[]) =>
  kubectl("create -f -", JSON.stringify({ apiVersion: "v1", kind: "List", items }));
const workers = async () => (await kubectl("get pods -l app.kubernetes.io/name=worker -o name")).split("\n");
const addressesOf = async (name: string) =>
  (await kubectl(`get pods -l app.kubernetes.io/name=${name} -o jsonpath={..status.podIP}`)).split(" ");
const readyWorkers = () => metric(farm.url, 'evalfarm_workers{state="ready"}');
const running = () => summed("evalfarm_jobs_running");

/** Each coordinator reports the runs that it leads. */
async function summed(name: string) {
  const values = (await addressesOf("coordinator")).map((address) => metric(`http://${address}:7400`, name));
  return (await Promise.all(values)).reduce((sum, value) => sum + value);
}

const stops: (() => unknown)[] = [];
afterAll(() => Promise.all(stops.map((stop) => stop())));

/** Lets pods reach a server on the loopback interface. */
function forPods(url: string) {
  const port = Number(new URL(url).port);
  const server = createTcpServer((client) => {
    const upstream = connect(port, "127.0.0.1").on("error", () => client.destroy());
    client
      .on("error", () => upstream.destroy())
      .pipe(upstream)
      .pipe(client);
  }).listen(port, NODE_ADDRESS);
  stops.push(() => server.close());
  return url.replace("127.0.0.1", NODE_ADDRESS);
}

async function storageEnv() {
  const [postgres, s3] = await Promise.all([startPostgres(), startS3()]);
  stops.push(
    () => postgres.close(),
    () => s3.stop(),
  );
  const { AWS_PROFILE: _, ...aws } = s3.env;
  const variables = {
    ...aws,
    AWS_ENDPOINT_URL: forPods(aws.AWS_ENDPOINT_URL),
    EVALFARM_STORE: forPods(await postgres.createDatabase()),
    EVALFARM_BLOBS: `${s3.url}/pods`,
  };
  return Object.entries(variables)
    .map(([name, value]) => `${name}=${String(value)}\n`)
    .join("");
}

/** All that differs from k8s/: the images, and requests and slots that fit a small machine. */
function overlay() {
  const container = "/spec/template/spec/containers/0";
  const patch = (target: object, operation: object) => ({ target, patch: JSON.stringify([operation]) });
  const kustomization = {
    resources: ["base"],
    images: [
      { name: "evalfarm", newTag: "built" },
      { name: "redis", newName: "stand-in/redis", newTag: "built" },
    ],
    patches: [
      patch(
        { kind: "Deployment" },
        { op: "replace", path: `${container}/resources/requests/cpu`, value: "0" },
      ),
      patch(
        { kind: "Deployment", name: "worker" },
        { op: "add", path: `${container}/args/-`, value: "--concurrency=2" },
      ),
    ],
  };
  writeFileSync(join(RIG, "pods/kustomization.yaml"), JSON.stringify(kustomization));
  return join(RIG, "pods");
}

/** The volume of a released farm. Returns its admin's token. */
async function createReleasedVolume() {
  const path = join(RIG, "volume");
  mkdirSync(path);
  await run("tar", ["--extract", "--file", "test/released/0.1.0.tar.gz", "--directory", path]);
  await run("chown", ["-R", "1000:1000", path]);
  const anyNode = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "Exists" }] };
  await create({
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { name: "local" },
    spec: {
      capacity: { storage: "50Gi" },
      accessModes: ["ReadWriteOnce"],
      local: { path },
      nodeAffinity: { required: { nodeSelectorTerms: [anyNode] } },
    },
  });
  return readFileSync(join(path, "token.txt"), "utf8").trim();
}

function waitFor(what: string) {
  return kubectl(`wait ${what} --timeout 240s`).catch(async () => {
    const commands = ["get pods -A", "events --types Warning", "logs --prefix -l app.kubernetes.io/name"];
    throw new Error(
      (await Promise.all(commands.map((command) => kubectl(command).catch(String)))).join("\n"),
    );
  });
}

/** In place of Prometheus and its adapter: the external metrics API, answered from the coordinator's /metrics. */
async function serveExternalMetrics() {
  const [group, version] = ["external.metrics.k8s.io", "v1beta1"];
  const groupVersion = `${group}/${version}`;
  const answer = async (path: string) => {
    const metricName = /evalfarm_\w+/.exec(path)?.[0];
    if (!metricName) return { apiVersion: "v1", kind: "APIResourceList", groupVersion, resources: [] };
    const items = [{ metricName, timestamp: new Date(), value: String(await summed(metricName)) }];
    return { apiVersion: groupVersion, kind: "ExternalMetricValueList", items };
  };
  const [key, cert] = ["key", "crt"].map((ending) =>
    readFileSync(join(RIG, `certificates/apiserver.${ending}`)),
  );
  const server = createServer({ key, cert }, (request, response) => {
    answer(request.url!).then(
      (body) => response.setHeader("content-type", "application/json").end(JSON.stringify(body)),
      () => response.writeHead(503).end(),
    );
  });
  await once(server.listen(8443, NODE_ADDRESS), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  await create(
    {
      apiVersion: "v1",
      kind: "Service",
      metadata: { name: "adapter" },
      spec: { type: "ExternalName", externalName: NODE_ADDRESS },
    },
    {
      apiVersion: "apiregistration.k8s.io/v1",
      kind: "APIService",
      metadata: { name: `${version}.${group}` },
      spec: {
        group,
        version,
        groupPriorityMinimum: 100,
        versionPriority: 100,
        insecureSkipTLSVerify: true,
        service: { namespace: "evalfarm", name: "adapter", port: 8443 },
      },
    },
  );
}

let releasedToken: string;

// The farm begins as an upgrade of a released one.
beforeAll(async () => {
  const base = await manifestsCopy("pods/base");
  writeFileSync(join(base, "storage.env"), await storageEnv());
  releasedToken = await createReleasedVolume();
  setMigrating(base, true);
  await kubectl(`apply -k ${overlay()}`);
  await waitFor("job/migrate --for condition=Complete");
  setMigrating(base, false);
  await kubectl(`apply -k ${overlay()}`);
  await kubectl("delete job/migrate");
  await waitFor("deployment/coordinator deployment/worker --for jsonpath={.status.readyReplicas}=2");
  farm.url = `http://${await kubectl("get service coordinator -o jsonpath={.spec.clusterIP}")}:7400`;
  farm.token = await kubectl("exec deployment/coordinator -- evalfarm token create --name ada --role admin");
}, 600_000);

it("the upgraded farm has the released one's runs and tokens, and its volume is still there", async () => {
  const runs = (...args: string[]) => evalfarm({ ...farm, token: releasedToken }, ["runs", ...args]);
  const listed = JSON.parse((await runs("list", "--json")).stdout).runs;
  // It would go on beside the other tests.
  await runs("cancel", listed[0].id);
  expect(listed).toMatchObject([{ status: "running" }, { command: "hillclimb-run" }, { command: "sweep" }]);
  expect(await kubectl("get pvc coordinator -o jsonpath={.status.phase}")).toBe("Bound");
});

it("two workers share a sweep, and leave no pod", async () => {
  expect(await sweep(farm, slowEval(8, 1))).toEqual(Array(8).fill("passed"));
  await expect.poll(() => kubectl("get pods -n evalfarm-sandboxes -o name"), PATIENTLY).toBe("");
  const started = (await addressesOf("worker")).map((address) =>
    metric(`http://${address}:7402`, "evalfarm_sandbox_start_seconds_count"),
  );
  expect((await Promise.all(started)).map((count) => count > 0)).toEqual([true, true]);
});

it("a run outlives the pods of both coordinators, of Redis and of its sandboxes", async () => {
  const sweeping = sweep(farm, slowEval(6, 4));
  await expect.poll(running, PATIENTLY).toBeGreaterThan(0);
  await kubectl("delete pods -l app.kubernetes.io/name!=worker");
  await kubectl("delete pods --all -n evalfarm-sandboxes");
  expect(await sweeping).toEqual(Array(6).fill("passed"));
});

it("a deleted worker finishes its jobs first", async () => {
  await expect.poll(readyWorkers, PATIENTLY).toBe(2);
  const retries = await summed("evalfarm_job_retries_total");
  const sweeping = sweep(farm, slowEval(4, 15));
  await expect.poll(running, PATIENTLY).toBe(4);
  await kubectl(`delete ${(await workers())[0]}`);
  expect(await sweeping).toEqual(Array(4).fill("passed"));
  expect(await summed("evalfarm_job_retries_total")).toBe(retries);
});

it("a restarted worker has the providers' keys", async () => {
  await kubectl("create secret generic provider-keys --from-literal OPENAI_API_KEY=dummy");
  await kubectl("rollout restart deployment/worker");
  await kubectl("rollout status deployment/worker");
  await expect.poll(workers, PATIENTLY).toHaveLength(2);
  expect(await kubectl("exec deployment/worker -c worker -- env")).toContain("OPENAI_API_KEY=dummy");
});

it("a deep queue adds workers", async () => {
  await expect.poll(readyWorkers, PATIENTLY).toBe(2);
  await kubectl('patch hpa worker -p {"spec":{"maxReplicas":3}}');
  await serveExternalMetrics();
  await kubectl("wait hpa/worker --for condition=ScalingActive --timeout 90s");
  expect(await workers()).toHaveLength(2);

  sweep(farm, slowEval(100, 100)).catch(() => {});
  await expect.poll(readyWorkers, PATIENTLY).toBe(3);
});
