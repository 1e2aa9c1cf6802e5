import { type ChildProcess, execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { until } from "./until.ts";

const WEED = resolve("node_modules/.cache/evalfarm/seaweedfs/bin/weed");
const BUCKET = "farm";
const KEY = { accessKey: "an-access-key", secretKey: "a-secret-key-for-the-tests" };
const SERVICES = ["master", "volume", "filer", "s3"];

async function freePorts(count: number) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, "127.0.0.1"));
  await Promise.all(servers.map((server) => once(server, "listening")));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), "close")));
  return ports;
}

/** SeaweedFS on the loopback interface, with one bucket and one key, installed on first use. The caller must `stop` it. */
export async function startS3() {
  await promisify(execFile)("bash", ["-c", "source scripts/setup.sh && install_seaweedfs"]);
  const folder = mkdtempSync(join(tmpdir(), "evalfarm-s3-"));
  const ports = await freePorts(2 * SERVICES.length);
  const [filer, endpoint] = ["filer", "s3"].map(
    (name) => `http://127.0.0.1:${ports[2 * SERVICES.indexOf(name)]}`,
  );
  const identity = { name: "farm", credentials: [KEY], actions: ["Read", "Write", "List"] };
  writeFileSync(join(folder, "s3.json"), JSON.stringify({ identities: [identity] }));
  const flags = [
    "-dir=.",
    "-ip=127.0.0.1",
    "-master.peers=none",
    "-master.telemetry=false",
    "-volume.max=100",
    "-master.volumeSizeLimitMB=1024",
    "-volume.minFreeSpace=0",
    "-filer.localSocket=filer.sock",
    "-s3",
    "-s3.config=s3.json",
    "-s3.iam=false",
    "-s3.port.iceberg=0",
    "-s3.localSocket=s3.sock",
    ...SERVICES.flatMap((name, at) => [
      `-${name}.port=${ports[2 * at]}`,
      `-${name}.port.grpc=${ports[2 * at + 1]}`,
    ]),
  ];
  let server: ChildProcess;
  let ended: Promise<unknown>;

  const s3 = {
    /** A value for `--blobs`. Add a path for each farm. */
    url: `s3://${BUCKET}`,
    /** With a key and an endpoint given, the credential chain looks nowhere else. */
    env: {
      AWS_ENDPOINT_URL: endpoint!,
      AWS_ACCESS_KEY_ID: KEY.accessKey,
      AWS_SECRET_ACCESS_KEY: KEY.secretKey,
      AWS_REGION: "us-east-1",
      AWS_PROFILE: "",
      AWS_EC2_METADATA_DISABLED: "true",
    },
    /** Starts it again after `kill`, with the same data and ports. */
    async start() {
      server = spawn(WEED, ["server", ...flags], { cwd: folder, env: { HOME: folder }, stdio: "ignore" });
      ended = once(server, "exit");
      await until(async () => server.exitCode !== null || (await fetch(`${endpoint}/healthz`)).text());
      if (server.exitCode !== null) throw new Error(`SeaweedFS exited with ${server.exitCode}`);
    },
    kill: () => (server.kill("SIGKILL"), ended),
    pause: () => void server.kill("SIGSTOP"),
    resume: () => void server.kill("SIGCONT"),
    async stop() {
      await s3.kill();
      rmSync(folder, { recursive: true, force: true });
    },
  };
  await s3.start();
  await fetch(`${filer}/buckets/${BUCKET}/`, { method: "POST" });
  return s3;
}
export type S3Server = Awaited<ReturnType<typeof startS3>>;
