import { existsSync } from "node:fs";
import { resolve } from "node:path";

const folder = process.env.EVALFARM_TEST_ENGINES;
if (!folder) {
  throw new Error(
    "EVALFARM_TEST_ENGINES is not set. Use `npm test`, or run `sudo bash scripts/engines.sh start DIR` " +
      "and set it to DIR.",
  );
}

/** A `DOCKER_HOST` whose engine sees this machine's files. */
export const ENGINE = `unix://${resolve(folder, "docker.sock")}`;
/** A `DOCKER_HOST` whose engine sees no checkout, temp folder or home folder. */
export const BLIND_ENGINE = `unix://${resolve(folder, "blind.sock")}`;

/** A `DOCKER_HOST` for Podman. */
export function podmanEngine() {
  const address = process.env.EVALFARM_TEST_PODMAN;
  if (!address) throw new Error("EVALFARM_TEST_PODMAN is not set. Use `npm run test:podman`.");
  return address;
}

/** Has `sh`, `bash`, GNU `tar`, the common coreutils and `python3`. */
export const TEST_IMAGE = "evalfarm-test:latest";
/** Has `redis-server` and busybox, as `redis:7-alpine` does. */
export const REDIS_IMAGE = "evalfarm-test-redis:latest";

/** The `DOCKER_HOST` for a test that creates networks, which must not appear on this machine's own. */
export function engineForNetworks() {
  if (existsSync(resolve(folder!, "blind.own-network"))) return BLIND_ENGINE;
  throw new Error(`The engines in ${folder} share this machine's network. Stop them, and start new ones.`);
}
