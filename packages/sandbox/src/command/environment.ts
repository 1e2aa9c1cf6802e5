import { UserError } from "@evalfarm/util";
import { SANDBOX_PATHS, type SandboxRequest } from "../sandbox.ts";

export const SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/** The whole environment of a command: the image's, then ours, then the request's. */
export function environmentOf(
  request: SandboxRequest,
  imageEnv: Readonly<Record<string, string>>,
): Record<string, string> {
  const env = {
    PATH: SYSTEM_PATH,
    LANG: "C.UTF-8",
    ...imageEnv,
    HOME: SANDBOX_PATHS.home,
    PWD: SANDBOX_PATHS.workspace,
    TMPDIR: "/tmp",
    ...request.env,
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
