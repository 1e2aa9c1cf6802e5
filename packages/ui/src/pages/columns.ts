import { type Attempt, MAIN } from "@evalfarm/protocol";

export function versionColumn({ version, measurement }: Pick<Attempt, "version" | "measurement">): string {
  return measurement === MAIN ? version : `${version} (${measurement})`;
}

/** What a run's attempts are set side by side as: a climb's versions, or else its variants. */
export function columnOf(
  scope: Pick<Attempt, "version" | "measurement" | "variant">,
  isClimb: boolean,
): string {
  return isClimb ? versionColumn(scope) : scope.variant;
}

/** One result may be given twice. */
export function distinctColumns(names: readonly string[]): string[] {
  return new Set(names).size === names.length
    ? [...names]
    : names.map((name, index) => `${index + 1}. ${name}`);
}
