// Podman serves Docker's API, with other defaults. This file makes its containers match Docker's.
import { UserError } from "@evalfarm/util";
import type Docker from "dockerode";
import { noDocker } from "../driver.ts";
import { snapshotOf } from "../memory-snapshot.ts";
import type { Processor } from "../native/executable.ts";
import { confine } from "../native/programs.ts";
import type { EnvironmentSpec, Snapshot } from "../sandbox.ts";
import { SYSTEM_BIN } from "../system.ts";

/** Under a read-only root, Podman puts a writable tmpfs with no cap on each of these that has no mount. */
const IMPLICIT_TMPFS = ["/run", "/tmp", "/var/tmp"];
/** Podman joins a mount's fields into one string, in which these would start another option. */
const SEPARATORS = /[,:"\n]/;

/** Applies to every container. */
export function forPodman(spec: Docker.ContainerCreateOptions): Docker.ContainerCreateOptions {
  const { Tmpfs = {}, Mounts = [], ReadonlyRootfs } = spec.HostConfig ?? {};
  const targets = [...Object.keys(Tmpfs), ...Mounts.map(({ Target }) => Target)];
  const unsafe = [...targets, ...Mounts.map(({ Source }) => Source)].find((path) => SEPARATORS.test(path));
  if (unsafe !== undefined) {
    throw new UserError(`Podman cannot mount ${unsafe}, whose path has a comma, colon or quote. Rename it.`);
  }
  const implicit = ReadonlyRootfs ? IMPLICIT_TMPFS.filter((path) => !targets.includes(path)) : [];
  const tmpfs = [
    ...implicit.map((path) => [path, "ro,mode=755"]),
    // By default it copies what a tmpfs covers into it, which would reveal a masked folder. `U` is its `uid=` and `gid=`.
    ...Object.entries(Tmpfs).map(([path, options]) => [
      path,
      `${options.replace(/uid=\d+,gid=\d+/, "U")},notmpcopyup`,
    ]),
  ];
  // It ignores `NoCopy` in `Mounts`, and would fill an empty snapshot with the image's files.
  const uncopied = Mounts.filter(({ VolumeOptions }) => VolumeOptions?.NoCopy);
  const HostConfig = {
    ...spec.HostConfig,
    Tmpfs: Object.fromEntries(tmpfs),
    Mounts: Mounts.filter((mount) => !uncopied.includes(mount)),
    Binds: uncopied.map(
      ({ Source, Target, ReadOnly }) => `${Source}:${Target}:${ReadOnly ? "ro" : "rw"},nocopy`,
    ),
  };
  return { ...spec, HostConfig };
}

/** Podman's seccomp profile allows user namespaces, so the launcher starts through this program. */
export const CONFINE = `${SYSTEM_BIN}/confine`;

/** To mount at `SYSTEM_BIN`. */
export function confineSnapshot(processor: Processor | null): Snapshot {
  if (!processor) throw noDocker("Podman's processor is not x86-64 or arm64", "Use Docker's own engine.");
  return snapshotOf({}, { confine: confine(processor) });
}

/**
 * Podman has no out-of-memory event, and reports a kill only once the container has stopped. So the launcher stops
 * after a command during which its cgroup counted one.
 */
const EXIT_IF_OUT_OF_MEMORY = `evalfarm_after_command() {
  for evalfarm_file in /sys/fs/cgroup/memory.events /sys/fs/cgroup/memory/memory.oom_control; do
    [ ! -r $evalfarm_file ] || while read -r evalfarm_line; do
      case $evalfarm_line in "oom_kill "[1-9]*) exit 137 ;; esac
    done <$evalfarm_file
  done
}`;

/** Lines for the launcher. `env` has all the variables that a command should see. */
export function podmanSetUp(env: EnvironmentSpec["env"]): string[] {
  const added = ["container", "HOSTNAME"].filter((name) => !Object.hasOwn(env, name));
  return [...added.map((name) => `unset ${name}`), EXIT_IF_OUT_OF_MEMORY];
}
