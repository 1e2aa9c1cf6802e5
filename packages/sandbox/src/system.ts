import { UserError } from "@evalfarm/util";
import { type EnvironmentSpec, SANDBOX_PATHS } from "./sandbox.ts";

/** The uid and gid of every command. Most images know it as `nobody`. */
export const SANDBOX_USER = 65_534;
export const HOSTNAME = "sandbox";
export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/** Where a driver may mount `SYSTEM_FILES`, as the target of links in /etc. */
export const SYSTEM_ETC = "/evalfarm/etc";

/** Where a driver may mount programs of its own, and the folder that it shares with a relay. */
export const SYSTEM_BIN = "/evalfarm/bin";
export const GATEWAY_FOLDER = "/evalfarm/gateway";

/** Replacements for the host's files, which would reveal its users and network. */
export const SYSTEM_FILES: Readonly<Record<string, string>> = {
  "etc/passwd": `sandbox:x:${SANDBOX_USER}:${SANDBOX_USER}::${SANDBOX_PATHS.home}:/bin/sh\n`,
  "etc/group": `sandbox:x:${SANDBOX_USER}:\n`,
  "etc/hosts": `127.0.0.1 localhost ${HOSTNAME}\n::1 localhost\n`,
  "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
};

/** All of a sandbox's environment variables: the image's, overridden by ours, overridden by the spec's. */
export function variablesOf(spec: EnvironmentSpec, imageEnv: EnvironmentSpec["env"]): Record<string, string> {
  const env = {
    PATH: SYSTEM_PATH,
    LANG: "C.UTF-8",
    ...imageEnv,
    HOME: SANDBOX_PATHS.home,
    PWD: SANDBOX_PATHS.workspace,
    TMPDIR: "/tmp",
    ...spec.env,
  };
  for (const [name, value] of Object.entries(env)) {
    if (!/^[^=\0]+$/.test(name) || value.includes("\0")) {
      throw new UserError(
        `${JSON.stringify(name)} cannot be set: remove = from its name and NUL from its value.`,
      );
    }
  }
  return env;
}
