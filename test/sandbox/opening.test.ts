import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { chmodSync, closeSync, openSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { describe, expect, onTestFinished, test } from "vitest";
import { engineProxy } from "../support/engine-proxy.ts";
import { ENGINE, TEST_IMAGE } from "../support/engines.ts";
import { folderWith, newFolder } from "./support/folders.ts";
import { sh } from "./support/job.ts";
import { buildOwnerProgram, IS_ROOT, newOwner, openOwner } from "./support/owner.ts";
import { forwardTo, listen, tcpProxy } from "./support/proxy.ts";
import { resourcesOf } from "./support/traces.ts";
import { until } from "../support/until.ts";

buildOwnerProgram();

const userError = (pattern: RegExp) => ({ isUserError: true, message: expect.stringMatching(pattern) });

async function expectToWork(env: Record<string, string | undefined>) {
  const owner = await openOwner("docker", TEST_IMAGE, { env });
  const job = sh("cat - a", { stdin: "in ", workspace: { a: "file" } });
  expect([await owner.output(job), await owner.output({ ...job, writable: true })]).toEqual([
    "in file",
    "in file",
  ]);
  await owner.stop();
  expect(resourcesOf(owner, ENGINE)).toEqual([]);
}

function configWith(contexts: Record<string, string>, current: string) {
  const config = newFolder();
  const context = (...args: string[]) =>
    execFileSync("docker", ["--config", config, "context", ...args], {
      env: { PATH: process.env.PATH },
      stdio: "pipe",
    });
  for (const [name, endpoint] of Object.entries(contexts)) context("create", name, "--docker", endpoint);
  context("use", current);
  return config;
}

/** One self-signed certificate is the authority, the server's and the client's. */
function newCertificate() {
  const folder = newFolder();
  const script = `openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test \
    -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem && cp cert.pem ca.pem`;
  execFileSync("sh", ["-c", script], { cwd: folder, stdio: "pipe" });
  const [cert, key] = ["cert.pem", "key.pem"].map((name) => readFileSync(join(folder, name)));
  return { folder, server: { cert, key, ca: cert, requestCert: true, allowHalfOpen: true } };
}

describe("finding the engine", () => {
  test("follows DOCKER_HOST, then DOCKER_CONTEXT, then the current context", async () => {
    const dead = `unix://${newFolder()}/dead.sock`;
    const DOCKER_CONFIG = configWith({ live: `host=${ENGINE}`, dead: `host=${dead}` }, "live");
    const open = (env: object) =>
      newOwner({ env: { DOCKER_CONFIG, DOCKER_HOST: undefined, ...env } }).call("open", "docker");
    expect(await open({})).toMatchObject({ driver: "docker" });
    await expect(open({ DOCKER_CONTEXT: "dead" })).rejects.toMatchObject(userError(/dead\.sock/));
    await expect(open({ DOCKER_CONTEXT: "typo" })).rejects.toMatchObject(
      userError(/typo.*docker context ls/),
    );
    expect(await open({ DOCKER_CONTEXT: "dead", DOCKER_HOST: ENGINE })).toMatchObject({ driver: "docker" });
  });

  test("works over TCP", async () => {
    await expectToWork({ DOCKER_HOST: `tcp://127.0.0.1:${(await tcpProxy(ENGINE)).port}` });
  });

  test("works over TLS, from variables or a context, and only with the right server", async () => {
    const { folder, server } = newCertificate();
    const DOCKER_HOST = `tcp://127.0.0.1:${(await listen(createTlsServer(server, forwardTo(ENGINE)))).port}`;
    await expectToWork({ DOCKER_HOST, DOCKER_TLS_VERIFY: "1", DOCKER_CERT_PATH: folder });

    const endpoint = `host=${DOCKER_HOST},ca=${folder}/ca.pem,cert=${folder}/cert.pem,key=${folder}/key.pem`;
    await expectToWork({ DOCKER_HOST: undefined, DOCKER_CONFIG: configWith({ remote: endpoint }, "remote") });

    const env = { DOCKER_HOST, DOCKER_TLS_VERIFY: "1", DOCKER_CERT_PATH: newCertificate().folder };
    await expect(newOwner({ env }).call("open", "docker")).rejects.toMatchObject(userError(/certificate/));
  });

  test("needs of DOCKER_CERT_PATH only what the connection uses", async () => {
    const { folder, server } = newCertificate();
    const open = (env: Record<string, string>) => newOwner({ env }).call("open", "docker");
    const { port } = await listen(createTlsServer({ ...server, requestCert: false }, forwardTo(ENGINE)));
    const verified = { DOCKER_HOST: `tcp://127.0.0.1:${port}`, DOCKER_TLS_VERIFY: "1" };
    const onlyAuthority = folderWith({ "ca.pem": readFileSync(join(folder, "ca.pem"), "utf8") });
    const empty = newFolder();
    for (const env of [
      { ...verified, DOCKER_CERT_PATH: onlyAuthority },
      { DOCKER_HOST: `tcp://127.0.0.1:${(await tcpProxy(ENGINE)).port}`, DOCKER_CERT_PATH: empty },
    ]) {
      expect(await open(env)).toMatchObject({ driver: "docker" });
    }
    await expect(open({ ...verified, DOCKER_CERT_PATH: empty })).rejects.toMatchObject(
      userError(new RegExp(`${empty}/ca.pem is missing.*DOCKER_CERT_PATH`)),
    );
  });

  test("works through the user's ssh, and reports its error message", async () => {
    const ssh = `#!/bin/sh
case "$*" in *"-l me -p 2222 -- engine.invalid docker system dial-stdio") ;; *) echo "Permission denied" >&2; exit 255 ;; esac
exec docker --host ${ENGINE} system dial-stdio`;
    const PATH = `${folderWith({ ssh })}:${process.env.PATH}`;
    await expectToWork({ PATH, DOCKER_HOST: "ssh://me@engine.invalid:2222" });
    const refused = newOwner({ env: { PATH, DOCKER_HOST: "ssh://you@engine.invalid" } }).call(
      "open",
      "docker",
    );
    await expect(refused).rejects.toMatchObject(userError(/Permission denied/));
  });

  test("says how to get permission on the socket", async () => {
    const path = join(newFolder(), "docker.sock");
    const server = createServer().listen(path);
    onTestFinished(() => void server.close());
    await once(server, "listening");
    chmodSync(path, 0);
    const owner = newOwner({ nonRoot: true, env: { DOCKER_HOST: `unix://${path}` } });
    await expect(owner.call("open", "docker")).rejects.toMatchObject(userError(/no permission.*usermod/));
  });
});

test("a call whose reply the engine breaks off fails, and the next one works", async () => {
  let isBreaking = false;
  const server = createServer({ allowHalfOpen: true }, (client) => {
    if (!isBreaking) return forwardTo(ENGINE)(client);
    client.once("data", () => client.end('HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"ID"'));
  });
  const { port, cut } = await listen(server);
  const owner = await openOwner("docker", TEST_IMAGE, { env: { DOCKER_HOST: `tcp://127.0.0.1:${port}` } });
  isBreaking = true;
  cut();
  await until(() => expect(owner.call("reap")).rejects.toThrow("aborted"));
  isBreaking = false;
  expect(await owner.output(sh("echo back"))).toBe("back\n");
});

describe("auto", () => {
  test("takes Docker where an engine answers", async () => {
    const opened = await newOwner({ env: { DOCKER_HOST: ENGINE } }).call("open", "auto");
    expect(opened).toMatchObject({
      driver: "docker",
      description: expect.stringMatching(/^Docker \d/),
      passedOver: null,
    });
  });

  test("takes bubblewrap for the host image, unless Docker enforces more", async () => {
    const proxy = await engineProxy(join(newFolder(), "engine.sock"));
    const open = async (nonRoot: boolean) => {
      const owner = newOwner({ nonRoot, env: { DOCKER_HOST: proxy.host } });
      const opened = await owner.call("open", "auto", { gateway: true });
      await owner.stop();
      expect(resourcesOf(owner)).toEqual([]);
      return opened;
    };
    chmodSync(proxy.host.replace("unix://", ""), 0o666);
    if (IS_ROOT) {
      expect(await open(false)).toMatchObject({ driver: "bubblewrap", capGaps: [], passedOver: null });
    }
    expect(await open(true)).toMatchObject({
      driver: "docker",
      passedOver: { driver: "bubblewrap", reason: expect.stringContaining("enforce memory or cpus") },
    });
    proxy.info = { CgroupDriver: "none" };
    expect(await open(true)).toMatchObject({ driver: "bubblewrap", passedOver: null });
  });

  test("takes bubblewrap where the engine hangs", async () => {
    const DOCKER_HOST = `tcp://127.0.0.1:${(await listen(createServer())).port}`;
    const opened = await newOwner({ env: { DOCKER_HOST } }).call("open", "auto");
    expect(opened).toMatchObject({
      driver: "bubblewrap",
      passedOver: { driver: "docker", reason: `no engine answers at ${DOCKER_HOST}` },
    });
  });

  test("gives both causes and fixes if neither works", async () => {
    const opened = newOwner({ env: { PATH: newFolder() } }).call("open", "auto");
    await expect(opened).rejects.toMatchObject(
      userError(/no engine.*start docker.*not on PATH.*install bubblewrap/s),
    );
  });
});

describe("bubblewrap", () => {
  const claiming = (version: string, first = "") => {
    const real = execFileSync("sh", ["-c", "command -v bwrap"], { encoding: "utf8" }).trim();
    const bwrap = `#!/bin/sh
${first}
case "$1" in --version) echo bubblewrap ${version} ;; *) exec ${real} "$@" ;; esac`;
    return { nonRoot: true, env: { PATH: `${folderWith({ bwrap })}:/usr/bin:/bin` } };
  };

  test("refuses a version that is too old", async () => {
    await expect(newOwner(claiming("0.4.1")).call("open", "bubblewrap")).rejects.toMatchObject(
      userError(/0\.4\.1.*Upgrade/),
    );
  });

  test("caps each file, and reports the gap, if tmpfs cannot be sized", async () => {
    const owner = newOwner(claiming("0.6.1"));
    expect((await owner.call("open", "bubblewrap")).capGaps.map(({ cap }) => cap)).toContain("disk");
    await owner.call("pin", "host");
    const job = sh("head -c 5000000 /dev/zero >/tmp/big; wc -c </tmp/big", { caps: { disk: 2 ** 20 } });
    expect((await owner.run(job)).stdout).toBe(`${2 ** 20}\n`);
  });

  test("says that the gateway needs Docker, where bwrap may not run inside bwrap", async () => {
    const refuseInside = `read -r _ _ users </proc/self/uid_map
[ "$users" != 1 ] || { echo "bwrap: setting up uid map: Permission denied" >&2; exit 1; }`;
    const options = claiming("0.11.0", refuseInside);
    await expect(newOwner(options).call("open", "auto", { gateway: true })).rejects.toMatchObject(
      userError(/No sandbox can run here.*no engine.*model gateway/s),
    );
    const owner = await openOwner("bubblewrap", "host", options);
    await expect(owner.run({ command: ["true"], gateway: true })).rejects.toMatchObject(
      userError(/model gateway.*Permission denied.*AppArmor.*Use Docker/),
    );
    expect(await owner.output(sh("echo without"))).toBe("without\n");
  });

  test("names the setting that forbids user namespaces, and leaves nothing", async () => {
    // The limit is set only inside a user namespace of the test's own.
    const forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"';
    const owner = newOwner({ under: ["unshare", "--user", "--map-root-user", "sh", "-c", forbid, "sh"] });
    await expect(owner.call("open", "bubblewrap")).rejects.toMatchObject(userError(/forbidden.*sysctl -w/s));
    expect(resourcesOf(owner)).toEqual([]);
  });

  test("sends named images and runtimes to Docker", async () => {
    const owner = await openOwner("bubblewrap", "host");
    await expect(owner.call("pin", "python:3")).rejects.toMatchObject(userError(/--driver docker/));
    await expect(owner.run({ command: ["true"], runtime: "runsc" })).rejects.toMatchObject(
      userError(/runsc/),
    );
  });

  test("rejects where bwrap cannot set the sandbox up", async () => {
    const owner = await openOwner("bubblewrap", "host");
    const run = owner.run({
      command: ["true"],
      mounts: [{ source: newFolder(), target: "/usr/no/such/folder" }],
    });
    await expect(run).rejects.toThrow(/could not be set up: bwrap:/);
  });

  test("keeps from the sandbox a file that its owner inherited", async () => {
    const inherit = openSync(join(folderWith({ key: "secret" }), "key"), "r");
    onTestFinished(() => closeSync(inherit));
    const owner = await openOwner("bubblewrap", "host", { inherit });
    expect(await owner.output(sh("ls -l /proc/self/fd/"))).not.toContain("key");
  });
});
