// The sh scripts that do in a task's pod what an engine would do from outside.
import { SYSTEM_PATH } from "../system.ts";
import { findUser } from "../task/scripts.ts";

/** The real command is the first line of stdin, which keeps it and its variables out of the API server's audit log. */
export const READ_COMMAND = [
  "/bin/sh",
  "-c",
  `evalfarm_newline='\n'; read -r evalfarm_line && eval "$evalfarm_line"`,
];

/** Kubernetes cannot exec as another user. Arguments: a word if HOME is to stay, the user, and a command. */
export const AS_USER_SCRIPT = `evalfarm_enter=$(
  PATH=${SYSTEM_PATH}
  fail() { echo "to run a command as $2, a pod's image needs $1" >&2; exit 126; }
  command -v setpriv && setpriv --reuid=0 true 2>/dev/null || fail "util-linux's setpriv" "$2"
  ${findUser("/etc/passwd", 'fail "that user" "$2"')}
  echo --reuid=$uid --regid=$gid $groups
  [ -n "$1" ] || echo $(command -v env) HOME=$home
) || exit
shift 2
exec $evalfarm_enter "$@"`;

/** A file's change time, unlike its content, is quick to read, and no process can set it. */
export const LIST_PROGRAMS = `for folder in /bin /sbin /usr/bin /usr/sbin /usr/local/bin /usr/local/sbin /opt/*/bin /root/.*/bin; do
  [ -L $folder ] || stat -c '%Z,%s %n' $folder/* 2>/dev/null
done; exit 0`;

/** The stamp of each program in the output of `LIST_PROGRAMS`, by path. */
export function programsOf(listing: string): Map<string, string> {
  return new Map([...listing.matchAll(/^(\S+) (\/.*)$/gm)].map(([, stamp = "", path = ""]) => [path, stamp]));
}
