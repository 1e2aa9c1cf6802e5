// The launcher is a POSIX sh script that runs as PID 1, where no command can kill it. It performs operations, and
// frames each one's output with a random mark followed by a three-digit code:
//
//   stdout: MARK 000, the command's stdout, MARK exit code, a tar of the files copied out, MARK tar's exit code
//
// A one-command sandbox gets its only operation in its arguments. A long-lived one reads operations from stdin.
// The mark is the first line of stdin, so a command that prints its environment or /proc does not print the mark.
// Until the mark arrives, the sandbox is ready but runs nothing.
import { shellQuote } from "@evalfarm/util";
import { type EnvironmentSpec, SANDBOX_PATHS, type SandboxRequest } from "../sandbox.ts";
import { SYSTEM_PATH } from "../system.ts";
import { LIST_LOCKED } from "./attributes.ts";
import { STAGING_PATHS } from "./layout.ts";

/** For subshells that run our tools, which the command's variables must not affect. */
const TOOL_ENV = `PATH=${SYSTEM_PATH}:$PATH; unset TAR_OPTIONS`;

/** `jobs` reaps zombies without forking, which could fail at the process cap. */
const KILL_ALL = "while kill -9 -1; do jobs >/dev/null; done";

/** What every launcher does first. `setUp` is more lines for the subshell that prepares the files. */
function prelude(
  spec: EnvironmentSpec,
  tools: string[],
  setUp: string[],
  driverLines: readonly string[],
): string[] {
  const steps = [
    ...[...tools, ...(spec.writable ? ["cp"] : [])].map(
      (tool) =>
        `command -v ${tool} >/dev/null || { echo "the image has no ${tool}; use one that has" >&2; exit 1; }`,
    ),
    ...setUp,
    ...(spec.writable ? [`cp -RP ${STAGING_PATHS.snapshot}/. ${SANDBOX_PATHS.workspace}`] : []),
  ];
  return [
    // Outside a new pid namespace, `kill -1` would kill all of the user's processes.
    "[ $$ = 1 ] && read -r evalfarm_mark || exit 1",
    `evalfarm_mark() { printf '%s%03d' "$evalfarm_mark" "$1"; }`,
    "evalfarm_after_command() { :; }",
    "trap : INT",
    "umask 022",
    ...(Object.hasOwn(spec.env, "SHLVL") ? [] : ["unset SHLVL"]),
    ...(steps.length > 0 ? [`(${TOOL_ENV}\n${steps.join("\n")}) || exit 1`] : []),
    ...driverLines,
    // The shell's own notices, such as "Killed", must not end up in the command's stderr.
    "exec 3>&2 2>/dev/null",
  ];
}

function tarScript(folders: readonly string[], writable: readonly string[]): string {
  const members = folders.map((folder) => shellQuote(folder.slice(1))).join(" ");
  return `${TOOL_ENV}; chmod -R u+rX ${writable.map(shellQuote).join(" ")} 2>/dev/null; exec tar -cf - -C / -- ${members}`;
}

/** The launcher's stdin is the mark, then the command's stdin. With input files, one tar of both follows the mark. */
export function oneCommandScript(request: SandboxRequest, driverLines: readonly string[]): string[] {
  const { inputs, collect } = request;
  const tools = inputs || collect ? ["tar"] : [];
  const setUp = inputs ? ["tar -xmf - -C /evalfarm || exit 1"] : [];
  const folders = [SANDBOX_PATHS.outputs, ...(collect?.workspace ? [SANDBOX_PATHS.workspace] : [])];
  return [
    ...prelude(request, tools, setUp, driverLines),
    ...(request.restore ? [`(${TOOL_ENV}; . ${STAGING_PATHS.stdio}/restore) 2>&3 || exit 1`] : []),
    ...(inputs ? [`exec <${STAGING_PATHS.stdio}/stdin`] : []),
    "evalfarm_mark 0 || exit 1",
    '(exec "$@" 2>&3 3>&-)',
    "set -- $?",
    KILL_ALL,
    // The command may have left the pipe non-blocking. Reopening it makes it block again.
    "command exec >>/proc/self/fd/1",
    "evalfarm_mark $1",
    ...(collect?.attributes ? [`(${TOOL_ENV}; ${LIST_LOCKED})`] : []),
    collect ? `(${tarScript(folders, request.writable ? folders : [SANDBOX_PATHS.outputs])})` : ":",
    "evalfarm_mark $?",
  ];
}

const STDIO = STAGING_PATHS.stdio;
const CAT = `${TOOL_ENV}; exec cat`;

/**
 * Each command writes to its own FIFOs, which two `cat`s relay, so that a background process that keeps them open
 * cannot write into a later operation. A mark on stderr ends the command's stderr, and the next mark restarts it.
 * While the command runs, a watcher waits for `KILL_LINE`. Helpers ignore the SIGTERM of a script's `kill 0`.
 * If background processes leave no room under the process cap for the helpers and a command, they are killed.
 */
const OPERATION_LOOP = `trap '' TERM HUP
exec 8<&0
evalfarm_newline='\n'
evalfarm_setsid=$(${TOOL_ENV}; command -v setsid)
evalfarm_kill_tree() {
  kill -STOP $1
  for evalfarm_file in /proc/$1/task/*/children; do
    evalfarm_children=; read -r evalfarm_children <$evalfarm_file
    for evalfarm_pid in $evalfarm_children; do evalfarm_kill_tree $evalfarm_pid; done
  done
  kill -9 -$1 $1
}
evalfarm_make_room() {
  command eval ': | : | : | : | :' || ${KILL_ALL}
}
evalfarm_exec() {
  evalfarm_phase=$2
  evalfarm_make_room
  (${TOOL_ENV}; cd ${STDIO} && rm -f stdin out err && mkfifo out err && exec head -c $1 >stdin) 2>&3 || exit 1
  shift 2
  exec 4<>${STDIO}/out 5<${STDIO}/out 4>${STDIO}/out 6<>${STDIO}/err 7<${STDIO}/err 6>${STDIO}/err
  (${CAT}) <&5 & evalfarm_relays=$!
  (${CAT}) <&7 >&3 & evalfarm_relays="$evalfarm_relays $!"
  { read -r evalfarm_line <&8 && read -r evalfarm_pid evalfarm_line <${STDIO}/pid && evalfarm_kill_tree $evalfarm_pid; } &
  (
    read -r evalfarm_line </proc/self/stat; echo "$evalfarm_line" >${STDIO}/pid
    evalfarm_mark 0; [ $evalfarm_phase = command ] || evalfarm_mark 0
    trap - TERM HUP
    exec $evalfarm_setsid "$@" <${STDIO}/stdin >${STDIO}/out 2>${STDIO}/err 3>&- 4>&- 5<&- 6>&- 7<&- 8<&-
  )
  set -- $?
  evalfarm_after_command
  kill -9 $!; wait $!
  { evalfarm_mark $1; [ $evalfarm_phase != command ] || evalfarm_mark 0; } >&4
  evalfarm_mark 0 >&6
}
evalfarm_detach() {
  kill -9 $evalfarm_relays; wait $evalfarm_relays; jobs >/dev/null
  exec 4>&- 6>&-
  evalfarm_make_room
  (${CAT}) <&5 >/dev/null &
  (${CAT}) <&7 >/dev/null &
  exec 5<&- 7<&-
  evalfarm_mark 0 >&3
}
while read -r evalfarm_line; do eval "$evalfarm_line"; done`;

export function environmentScript(spec: EnvironmentSpec, driverLines: readonly string[]): string[] {
  return [
    ...prelude(spec, ["cat", "chmod", "head", "mkdir", "mkfifo", "rm", "setsid", "tar"], [], driverLines),
    OPERATION_LOOP,
  ];
}

/** Kills the running command. It is an empty line so that it does nothing if the command has just ended. */
export const KILL_LINE = "\n";
/** Follows every operation: from then on, what its background processes print is discarded. */
export const DETACH_LINE = "evalfarm_detach\n";

/** `stdinBytes` of input must follow this line. `phase` says whether the command's stdout is output or a tar. */
export function execLine(
  command: readonly string[],
  stdinBytes: number,
  phase: "command" | "copy_out",
): string {
  return `evalfarm_exec ${stdinBytes} ${phase} ${onOneLine(quoteCommand(command))}\n`;
}

/** Replaces the line breaks within quoted words, for a shell that has one in `evalfarm_newline`. */
export function onOneLine(quoted: string): string {
  return quoted.replaceAll("\n", `'"$evalfarm_newline"'`);
}

export function quoteCommand(command: readonly string[]): string {
  if (command.some((word) => word.includes("\0"))) {
    throw new Error("A command cannot contain a NUL character");
  }
  return command.map(shellQuote).join(" ");
}

export function copyInCommand(folder: string): string[] {
  return ["/bin/sh", "-c", `${TOOL_ENV}; mkdir -p "$1" && exec tar -xmf - -C "$1"`, "sh", folder];
}

/** Prints nothing if the folder is missing or its path has a link in it. */
export function copyOutCommand(folder: string): string[] {
  const isReal = `cd -P "\${1%/*}/" && [ "\${PWD%/}" = "\${1%/*}" ] && [ -d "$1" ] && [ ! -L "$1" ]`;
  return ["/bin/sh", "-c", `${isReal} || exit 0; ${tarScript([folder], [folder])}`, "sh", folder];
}
