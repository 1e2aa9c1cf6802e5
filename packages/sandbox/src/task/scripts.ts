import { SYSTEM_PATH } from "../system.ts";
import { TASK_PATHS } from "../task-environment.ts";
import { VERIFIER_CAPABILITY } from "./container.ts";

// The sh scripts that run in a task's environment. Those that wrap a command print its pid on their first line, so that
// a timeout can kill it, and its exit code on their second. Their variables have a prefix, or they would overwrite the task's own.

const { agentLogs, tests, verifierLogs } = TASK_PATHS;
/** The image's PATH may lack the usual folders. */
const TOOLS = `PATH=${SYSTEM_PATH}`;
const KEPT = VERIFIER_CAPABILITY.toLowerCase();
const RUN = `/bin/sh -c 'echo $$ >&3; exec "$@" 3>&- 4>&- 5>&- 6>&-' sh "$@" 3>&1`;

/**
 * Arguments: a name for its logs, the bytes to print of each, and the command. Output goes to files, since a service
 * that it leaves running would die of writing to a closed pipe.
 */
export const COMMAND_SCRIPT = `_ef_logs=${agentLogs}/$1 _ef_bytes=$2; shift 2
[ -d ${agentLogs} ] || (${TOOLS}; mkdir -p ${agentLogs})
exec 6>&2 4>"$_ef_logs.out" 5>"$_ef_logs.err" 2>/dev/null
(${RUN} >&4 2>&5)
echo $?
${TOOLS}
tail -c "$_ef_bytes" /proc/self/fd/4
tail -c "$_ef_bytes" /proc/self/fd/5 >&6`;

export const REMOVE_TESTS_SCRIPT = `${TOOLS}; rm -rf ${tests} ${verifierLogs}; mkdir -p -m 777 ${verifierLogs}`;

/** Holds a verifier's private logs if it cannot have a container of its own. Only root can list it. */
export const PRIVATE_LOGS = "/logs/.private";

/** The exit statuses of a script that leaves it to another to run the verifier, by whether other processes are alive. */
export const NOT_RUN = { alone: 75, withOthers: 76 } as const;

/** Whether pid 1 only sleeps. `read` drops the NULs between its arguments. */
const IS_IDLE = `(${TOOLS}; read -r line </proc/1/cmdline
  [ "$line" = sleepinfinity ] && [ /proc/1/exe -ef "$(command -v sleep)" ]) 2>/dev/null`;

/**
 * Prepares for a verifier, as root. Arguments: the folder of the tests to remove or nothing, a secret name, what may be
 * a service (`sidecars`, `entrypoint` or nothing), and the verifier. If a service or any process but pid 1 is alive, it
 * prints `anchor` and the pid of a new root process, through which another container can reach this one's files. That
 * outlives the step, so it gets none of the verifier's variables. Otherwise it becomes the verifier, if `addTests`
 * succeeds.
 */
export function prepareScript(addTests: string): string {
  return `if [ "$3" = sidecars ] || kill -0 -1 2>/dev/null || { [ -n "$3" ] && ! ${IS_IDLE}; }; then (
  ${TOOLS}; mkdir -p -m 711 ${PRIVATE_LOGS}; mkdir -m 777 "${PRIVATE_LOGS}/$2"; chmod 777 /logs
  env -i PATH="$PATH" sleep 86400 </dev/null >/dev/null 2>&1 &
  echo anchor $!
); set -- "$1"; fi
(${TOOLS}; rm -rf $1 ${verifierLogs}; mkdir -p -m 777 ${verifierLogs}) 2>/dev/null
[ $# -gt 3 ] || exit ${NOT_RUN.withOthers}
${addTests} && shift 3 && exec "$@"
exit ${NOT_RUN.alone}`;
}

/**
 * Arguments: the folder to open as descriptor 9 or nothing, whose descriptor the logs' path should lead to (`self`,
 * `parent` or nobody's), the working folder, a separator and the command. After the exit code it prints both reward
 * files and a path that is no longer fit to hold a reward, each after the separator. The trap is for a verifier
 * that ends with `kill 0`.
 */
export const VERIFIER_SCRIPT = `[ -z "$1" ] || exec 9<"$1"
case $2 in self) _ef_logs=/proc/self/fd/9 ;; parent) _ef_logs=/proc/$$/fd/9 ;; *) _ef_logs=${verifierLogs} ;; esac
cd "$3" || exit 1
_ef_mark=$4; shift 4
[ $_ef_logs = ${verifierLogs} ] || (
  ${TOOLS}
  for try in 1 2 3 4 5 6 7 8 9; do
    [ "$(readlink ${verifierLogs})" = $_ef_logs ] && break
    rm -rf ${verifierLogs}; ln -s $_ef_logs ${verifierLogs}
  done
) 2>/dev/null
exec 5>&2 4>$_ef_logs/test-stdout.txt 2>/dev/null
trap : HUP INT TERM
(${RUN} >&4 2>&4)
echo $?
${TOOLS}
spoilt=
for file in reward.json reward.txt; do
  printf %s $_ef_mark
  if [ -f $_ef_logs/$file ] && [ -r $_ef_logs/$file ]; then printf + && head -c 65536 $_ef_logs/$file
  elif [ -e $_ef_logs/$file ] || [ -L $_ef_logs/$file ]; then spoilt=${verifierLogs}/$file; fi
done
[ -d $_ef_logs ] && [ -w $_ef_logs ] && { [ $_ef_logs = ${verifierLogs} ] || [ "$(readlink ${verifierLogs})" = $_ef_logs ]; } || spoilt=${verifierLogs}
printf %s $_ef_mark$spoilt
tail -c 8000 /proc/self/fd/4 >&5; exit 0`;

/** Looks up the user in `$2` as an engine would, and sets `uid`, `gid`, `home` and setpriv's `groups` option. */
export function findUser(passwd: string, ifMissing: string): string {
  return `uid=\${2%%:*} gid=0 home=/ groups=--clear-groups
  [ ! -f ${passwd} ] || while IFS=: read -r name x id group x folder x; do
    [ "$uid" = "$name" ] || [ "$uid" = "$id" ] || continue
    uid=$id gid=$group home=$folder groups=--init-groups; break
  done <${passwd}
  [ "$uid" -ge 0 ] || ${ifMissing}
  [ "\${2#*:}" = "$2" ] || gid=\${2#*:} groups=--clear-groups`;
}

/**
 * Runs from the untouched image, in a container of its own. Arguments: a pid in the task's, a user other than root or
 * nothing, a word if HOME is to stay, then a command. The user keeps one capability.
 * It declines if the image lacks a program, but not if one is killed, which would let the agent choose a weaker guard.
 */
export const ENTER_SCRIPT = `evalfarm_enter=$(
  ${TOOLS}; command -v chroot || exit ${NOT_RUN.withOthers}
  mkdir -m 777 /evalfarm-rewards && echo /proc/$1/root || exit
  [ -n "$2" ] || exit 0
  keep="--inh-caps=+${KEPT} --ambient-caps=+${KEPT}"
  command -v setpriv && setpriv --reuid=0 $keep true || exit $(($? > 128 ? 1 : ${NOT_RUN.withOthers}))
  ${findUser("/proc/$1/root/etc/passwd", `exit ${NOT_RUN.withOthers}`)}
  echo --reuid=$uid --regid=$gid $groups $keep
  [ -n "$3" ] || echo $(command -v env) HOME=$home
) || exit
exec 9</evalfarm-rewards
shift 3
exec $evalfarm_enter "$@"`;
