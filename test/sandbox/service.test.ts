import { existsSync, statSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { BLIND_ENGINE, REDIS_IMAGE } from "../support/engines.ts";
import { buildOwnerProgram, newOwner, type OwnerProcess } from "./support/owner.ts";
import { containersOf, docker, resourcesOf } from "./support/traces.ts";
import { until } from "../support/until.ts";

buildOwnerProgram();

const onEngine = { env: { DOCKER_HOST: BLIND_ENGINE } };

async function startRedis(owner: OwnerProcess, command = ["redis-server", "--save", ""]) {
  const socketPath = join(owner.temp, "redis.sock");
  await owner.call("startService", { image: REDIS_IMAGE, command, port: 6379, socketPath });
  return socketPath;
}

function ask(socketPath: string, commands: string) {
  const socket = connect(socketPath);
  socket.write(`${commands}\r\nQUIT\r\n`);
  return text(socket);
}

test("serves a container with no network on a private socket, and leaves nothing", async () => {
  const owner = newOwner(onEngine);
  const socketPath = await startRedis(owner, ["sh", "-c", "sleep 1; exec redis-server"]);
  const value = "v".repeat(2_000_000);
  expect(await ask(socketPath, `*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$${value.length}\r\n${value}`)).toBe(
    "+OK\r\n+OK\r\n",
  );
  for (const reply of await Promise.all([1, 2, 3].map(() => ask(socketPath, "GET k")))) {
    expect(reply === `$${value.length}\r\n${value}\r\n+OK\r\n`).toBe(true);
  }
  expect(statSync(socketPath).mode & 0o777).toBe(0o600);
  const format = "{{.HostConfig.NetworkMode}} {{len .Mounts}}";
  expect(docker(BLIND_ENGINE, ["inspect", "--format", format, ...containersOf(owner, BLIND_ENGINE)])).toBe(
    "none 0",
  );

  const idle = connect(socketPath).on("error", () => {});
  await owner.stop();
  idle.destroy();
  expect([existsSync(socketPath), resourcesOf(owner, BLIND_ENGINE)]).toEqual([false, []]);
});

test("ends with its owner", async () => {
  const owner = newOwner(onEngine);
  await startRedis(owner);
  expect(containersOf(owner, BLIND_ENGINE)).toHaveLength(1);
  await owner.kill();
  await until(() => expect(containersOf(owner, BLIND_ENGINE)).toEqual([]));
});

test("reports the output of a server that fails to start", async () => {
  const owner = newOwner(onEngine);
  await expect(startRedis(owner, ["redis-server", "--no-such-option"])).rejects.toThrow("no-such-option");
  expect(resourcesOf(owner, BLIND_ENGINE)).toEqual([]);
});

test("needs an engine", async () => {
  await expect(startRedis(newOwner())).rejects.toMatchObject({ isUserError: true });
});
