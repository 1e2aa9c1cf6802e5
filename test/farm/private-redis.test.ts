import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Redis } from "ioredis";
import { expect, onTestFinished, test } from "vitest";
import { startPrivateRedis } from "../../packages/queue/src/private-redis.ts";

test("a private Redis is ready only once it listens, though its socket file exists earlier", async () => {
  const folder = mkdtempSync(join(tmpdir(), "redis-"));
  const slow = join(folder, "slow-redis");
  const bindOnly = 'import socket; socket.socket(socket.AF_UNIX).bind("redis.sock")';
  writeFileSync(slow, `#!/bin/sh\npython3 -c '${bindOnly}'\nsleep 0.5\nexec redis-server "$@"`, {
    mode: 0o755,
  });
  const server = await startPrivateRedis(slow, folder);
  onTestFinished(() => server.stop());
  const client = new Redis(server.address, { retryStrategy: () => null });
  onTestFinished(() => client.disconnect());
  expect(await client.ping()).toBe("PONG");
});
