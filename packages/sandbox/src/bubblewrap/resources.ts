import { mkdirSync } from "node:fs";
import { lstat, readdir, rm, utimes } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { messageOf, sum } from "@evalfarm/util";
import type { Logger } from "pino";
import { type PeriodicTask, periodically } from "../async.ts";
import { noBubblewrap } from "../driver.ts";
import { LEASE_MS, Owner, RENEW_LEASE_EVERY_MS } from "../owner.ts";
import { removeCgroup } from "./cgroup.ts";
import { type Hierarchy, ownHierarchies, delegateControllers } from "./hierarchies.ts";

const PREFIX = "evalfarm-sandboxes-";

/** One owner's temp folder and cgroups. Each is named with the owner's id, and its mtime is the lease. */
export class HostResources {
  readonly #owner = new Owner();
  readonly #temp = resolve(tmpdir());
  readonly #hierarchies = ownHierarchies();
  readonly #renewal: PeriodicTask;
  readonly folder = join(this.#temp, PREFIX + this.#owner.id);
  /** The parents of the sandboxes' cgroups, where we were allowed to make them. */
  readonly cgroups: Hierarchy[] = [];

  constructor(logger: Logger) {
    try {
      mkdirSync(this.folder, { mode: 0o700 });
    } catch (error) {
      const reason = `it cannot make a temp folder (${messageOf(error)})`;
      throw noBubblewrap(reason, "Set TMPDIR to a folder that you can write.");
    }
    for (const hierarchy of this.#hierarchies) {
      const own = { ...hierarchy, folder: join(hierarchy.folder, PREFIX + this.#owner.id) };
      try {
        delegateControllers(hierarchy);
        mkdirSync(own.folder);
        delegateControllers(own);
        this.cgroups.push(own);
      } catch (err) {
        logger.debug({ err, cgroup: hierarchy.folder }, "cannot make cgroups here");
      }
    }
    this.#renewal = periodically(
      RENEW_LEASE_EVERY_MS,
      () => this.#renew(),
      (err) => logger.warn({ err }, "could not renew the lease on the sandboxes' folders"),
    );
  }

  /** Counts orphaned cgroups, since a sandbox's processes die with their owner anyway. */
  async reap(): Promise<number> {
    let sandboxes = 0;
    for (const { folder } of this.#hierarchies) {
      const counts = await Promise.all((await this.#orphansIn(folder)).map(removeCgroup));
      const total = sum(counts, (count) => count);
      sandboxes = Math.max(sandboxes, total);
    }
    for (const orphan of await this.#orphansIn(this.#temp)) {
      await rm(orphan, { recursive: true, force: true });
    }
    return sandboxes;
  }

  async release(): Promise<void> {
    await this.#renewal.stop();
    await rm(this.folder, { recursive: true, force: true });
    await Promise.all(this.cgroups.map(({ folder }) => removeCgroup(folder)));
  }

  async #renew(): Promise<void> {
    const now = new Date();
    await Promise.all([this, ...this.cgroups].map(({ folder }) => utimes(folder, now, now)));
  }

  async #orphansIn(parent: string): Promise<string[]> {
    const now = Date.now();
    const orphans: string[] = [];
    for (const name of await readdir(parent).catch(() => [])) {
      if (!name.startsWith(PREFIX)) continue;
      const found = await lstat(join(parent, name)).catch(() => null);
      // Another user could swap a folder of theirs for a link while we remove it.
      if (!found?.isDirectory() || found.uid !== process.getuid?.()) continue;
      if (this.#owner.isGone(name.slice(PREFIX.length), found.mtimeMs + LEASE_MS < now)) {
        orphans.push(join(parent, name));
      }
    }
    return orphans;
  }
}
