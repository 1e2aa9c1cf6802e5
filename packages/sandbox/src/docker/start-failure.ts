import { messageOf, UserError } from "@evalfarm/util";
import { type Engine, isRootless, statusOf } from "./engine.ts";

/** runc's words for EINVAL from a mount. The engine passes on nothing but the text. */
const REFUSED_MOUNT = /error mounting "(\/[^"]*)".*invalid argument/;

/** Says why the engine would not start a sandbox, and what to do about it. */
export function startFailure(error: unknown, info: Engine["info"], hasLauncher: boolean): Error {
  const message = messageOf(error).trim();
  // In a user namespace, the kernel rejects a non-recursive bind of a folder that has mounts beneath it.
  const source = isRootless(info) ? REFUSED_MOUNT.exec(message)?.[1] : undefined;
  if (source !== undefined) {
    return new UserError(
      `Rootless Docker cannot mount ${source} while another file system is mounted beneath it. ` +
        "Mount a folder that has none, or use --driver bubblewrap.",
    );
  }
  const mayLackShell = statusOf(error) === 400 && hasLauncher;
  const hint = mayLackShell ? ". To copy or collect files, an image needs /bin/sh, tar and cp" : "";
  return new Error(`The engine could not start the sandbox: ${message}${hint}`, { cause: error });
}
