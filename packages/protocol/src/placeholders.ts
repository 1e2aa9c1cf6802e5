const EVERY_COMMAND = ["python", "node", "workspace"] as const;

/** The placeholders of each command, besides the variants' own keys. */
export const PLACEHOLDERS = {
  run: [...EVERY_COMMAND, "repeat", "output"],
  evaluate: [...EVERY_COMMAND, "repeat", "output", "output_dir", "shard", "shards"],
  agent: [...EVERY_COMMAND, "repeat", "instruction"],
  grade: [...EVERY_COMMAND, "repeat", "output"],
  propose: [...EVERY_COMMAND, "iteration", "candidate", "failures", "allowed", "history", "traces", "usage"],
} as const;

/** The placeholders of a judge command, which has no variants. */
export const JUDGE_PLACEHOLDERS: readonly string[] = [...EVERY_COMMAND, "config_dir", "model"];

function substitute(argument: string, valueOf: (name: string) => string): string {
  let escaped = 0;
  return argument.replace(/\{\{|\}\}|\{([A-Za-z_][\w-]*)\}/g, (token, name: string | undefined) => {
    if (name !== undefined) return valueOf(name);
    if (token === "{{") {
      escaped += 1;
      return "{";
    }
    // `}}` that closes no `{{` is the end of nested JSON, and stays.
    if (escaped === 0) return token;
    escaped -= 1;
    return "}";
  });
}

export function placeholdersIn(command: readonly string[]): Set<string> {
  const names = new Set<string>();
  for (const argument of command) {
    substitute(argument, (name) => {
      names.add(name);
      return name;
    });
  }
  return names;
}

/** Substitutes in a single pass, so that braces inside a value stay text. */
export function fillPlaceholders(
  command: readonly string[],
  values: Readonly<Record<string, string>>,
): string[] {
  return command.map((argument) =>
    substitute(argument, (name) => {
      const value = Object.hasOwn(values, name) ? values[name] : undefined;
      if (value === undefined) throw new Error(`The placeholder {${name}} has no value here`);
      return value;
    }),
  );
}
