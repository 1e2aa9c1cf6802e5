const HEREDOC = /^(?:RUN|COPY|ADD)\s(?:.*\s)?\d*<<-?["']?[A-Za-z_]/i;
const FLAG = /^(?:RUN|COPY|ADD)(?:\s+--\S+)*?\s+(--(?!from=|chown=)[a-z-]+)/i;
const QUOTED = /(?<!<<-?)(?:"(?:\\.|[^"\\])*"|'[^']*')/g;

/** Names the first thing in a Dockerfile that only BuildKit can build. The engine's API alone does not offer it. */
export function buildKitSyntaxIn(dockerfile: string): string | undefined {
  const instructions = dockerfile
    .replaceAll(/^[ \t]*#[^\n]*\n/gm, "")
    .replaceAll(/\\[ \t]*\r?\n/g, "")
    .split("\n");
  for (const instruction of instructions.map((line) => line.trim())) {
    const found = HEREDOC.test(instruction.replaceAll(QUOTED, ""))
      ? "a heredoc"
      : FLAG.exec(instruction)?.[1];
    if (found) return `BuildKit (${found} in a Dockerfile)`;
  }
  return undefined;
}
