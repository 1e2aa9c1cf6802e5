// The scripts that a spawner's shell reads on stdin. It answers on stdout.
import { quoteCommand } from "../launcher/script.ts";

/** The spawner's descriptors at start-up. sh can name only descriptors up to 9. */
export const START_FDS = { lifeline: 3, firstCgroup: 4 } as const;

/** The spawner's descriptors after start-up: new pipes for each sandbox. */
export const PIPES = { options: 3, seccomp: 4, stdin: 5, stdout: 6, stderr: 7 } as const;
export const INFO_FD = 8;

/** The spawner prints this and its pid when it is idle and the next sandbox's pipes exist. */
export const READY = "ready";

/**
 * Node cannot make a pipe, and a command cannot open a socket as /dev/stdin. A here-document is a pipe that costs
 * no process, and whoever opens it through /proc chooses an end.
 */
const NEXT = `next() {
${Object.values(PIPES)
  .map((fd) => `exec ${fd}<<END\n\nEND\nread -r _ <&${fd}`)
  .join("\n")}
[ -p /proc/self/fd/${PIPES.stdin} ] || { echo "/bin/sh must be dash, ash, or bash 5.1 or later" >&2; exit 1; }
exec ${PIPES.stdout}>/proc/self/fd/${PIPES.stdout} ${PIPES.stderr}>/proc/self/fd/${PIPES.stderr}
echo ${READY} $$
}`;

/** The first line kills the whole process group when the lifeline pipe closes, as it does when our process dies. */
export function startScript(cgroups: number): string {
  const { lifeline, firstCgroup } = START_FDS;
  return [
    `{ read -r _ <&${lifeline}; kill -9 0; } >&- 2>&- &`,
    ...Array.from({ length: cgroups }, (_, index) => `echo 0 >&${firstCgroup + index} || exit 1`),
    NEXT,
    "next\n",
  ].join("\n");
}

export function runScript(argv: readonly string[]): string {
  const { stdin, stdout, stderr } = PIPES;
  const streams = `${INFO_FD}>&1 <&${stdin} >&${stdout} 2>&${stderr} ${stdin}<&- ${stdout}>&- ${stderr}>&-`;
  return `${quoteCommand(argv)} ${streams}; next\n`;
}
