import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { ownHierarchies } from "../../../packages/sandbox/src/bubblewrap/hierarchies.ts";
import { until } from "../../support/until.ts";
import type { OwnerProcess } from "./owner.ts";

export function docker(engine: string, args: string[], input?: Buffer) {
  return execFileSync("docker", ["--host", engine, ...args], {
    input,
    encoding: "utf8",
    stdio: "pipe",
  }).trim();
}

/** A `sleep` that can be found among this machine's processes by its odd length. */
export function newSleeper() {
  const seconds = String(randomInt(1e8, 1e9));
  const pids = () =>
    readdirSync("/proc")
      .filter((pid) => commandOf(pid) === `sleep\0${seconds}\0`)
      .map(Number);
  return {
    script: `sleep ${seconds}`,
    command: ["sleep", seconds],
    pids,
    started: (count = 1) => until(() => expect(pids()).toHaveLength(count)),
  };
}

function commandOf(pid: string) {
  try {
    return readFileSync(`/proc/${pid}/cmdline`, "utf8");
  } catch {
    return "";
  }
}

/** An owner's id holds its pid, and is part of the name of all that it makes. */
function madeBy(owner: OwnerProcess) {
  const pattern = new RegExp(`^evalfarm-\\w+-[0-9a-f]{12}-${owner.process.pid}-`);
  return (name: string) => pattern.test(name);
}

export function containersOf(owner: OwnerProcess, engine: string) {
  return docker(engine, ["ps", "--all", "--format", "{{.Names}}"]).split("\n").filter(madeBy(owner));
}

export function relaysOf(owner: OwnerProcess, engine: string) {
  const running = docker(engine, ["ps", "--filter", "label=evalfarm.role=relay", "--format", "{{.Names}}"]);
  return running.split("\n").filter(madeBy(owner));
}

/** Its containers but for the relay that they share, which lasts until it closes. */
export function sandboxesOf(owner: OwnerProcess, engine: string) {
  return containersOf(owner, engine).filter((name) => !name.startsWith("evalfarm-relay-"));
}

export function volumesOf(owner: OwnerProcess, engine: string) {
  return docker(engine, ["volume", "ls", "--quiet"]).split("\n").filter(madeBy(owner));
}

/** Its objects of these kinds in the cluster, as KIND/NAME. */
export function objectsOf(owner: OwnerProcess, kinds: string) {
  const names = execFileSync("kubectl", ["get", kinds, "--all-namespaces", "--output", "name"]).toString();
  return names.split("\n").filter((name) => madeBy(owner)(name.split("/")[1] ?? ""));
}

/** Its containers and volumes, its pods and leases, or else its temp folders and cgroups. */
export function resourcesOf(owner: OwnerProcess, engine?: string) {
  if (owner.isInCluster) return objectsOf(owner, "pods,leases");
  if (engine) return [...containersOf(owner, engine), ...volumesOf(owner, engine)];
  const parents = [owner.temp, ...ownHierarchies().map(({ folder }) => folder)];
  return parents.flatMap((parent) =>
    readdirSync(parent)
      .filter(madeBy(owner))
      .map((name) => join(parent, name)),
  );
}
