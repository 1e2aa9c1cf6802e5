import { hash, randomBytes } from "node:crypto";
import { readFileSync, readlinkSync } from "node:fs";
import { codeOf } from "@evalfarm/util";
import { statOf } from "./process-stat.ts";

/** An owner whose process we cannot see is gone when it has not renewed its lease for this long. */
export const LEASE_MS = 120_000;
export const RENEW_LEASE_EVERY_MS = 20_000;

const OWNER_ID = /^([0-9a-f]{12})-([1-9]\d{0,6})-(\d+)-[0-9a-f]{8}$/;

/**
 * The owner of a set of sandboxes: one open driver. Its id encodes its process, so that a reaper can tell whether it is
 * alive without a shared store.
 */
export class Owner {
  /** Identifies the boot and the pid namespace. Random where those are unknown. */
  readonly #scope = pidScope() ?? randomBytes(6).toString("hex");
  readonly id = [
    this.#scope,
    process.pid,
    statOf(process.pid)?.start ?? 0,
    randomBytes(4).toString("hex"),
  ].join("-");

  isGone(other: string, leaseExpired: boolean): boolean {
    const [, scope, pid, start] = OWNER_ID.exec(other) ?? [];
    if (scope === undefined || other === this.id) return false;
    if (scope !== this.#scope) return leaseExpired;
    const stat = statOf(Number(pid));
    return stat ? stat.start !== start || stat.state === "Z" : !exists(Number(pid));
  }
}

function pidScope(): string | undefined {
  try {
    if (readlinkSync("/proc/self") !== String(process.pid)) return undefined;
    const boot = readFileSync("/proc/sys/kernel/random/boot_id", "utf8");
    return hash("sha256", boot + readlinkSync("/proc/self/ns/pid")).slice(0, 12);
  } catch {
    return undefined;
  }
}

/** /proc may hide other users' processes, but signal 0 finds them. */
function exists(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) !== "ESRCH";
  }
}
