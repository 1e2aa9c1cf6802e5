import { UserError, listSome } from "@evalfarm/util";

interface VariantMatch {
  /** The variant's name in the baseline, and in the current run. */
  pairs: [baseline: string, current: string][];
  oneSided: string[];
}

/** A run's variants, and the one that the user chose, if any. */
export interface VariantChoice {
  names: readonly string[];
  chosen: string | undefined;
}

/**
 * Pairs two runs' variants by name, never by position. If each run has just one, they are paired whatever their names.
 * `howToChoose` ends the error message if no name matches.
 */
export function matchVariants(
  baseline: VariantChoice,
  current: VariantChoice,
  howToChoose: string,
): VariantMatch {
  const namesOf = ({ names, chosen }: VariantChoice): readonly string[] =>
    chosen === undefined ? names : [chosen];
  const [earlier, later] = [namesOf(baseline), namesOf(current)];
  if (earlier.length === 1 && later.length === 1) {
    return { pairs: [[earlier[0] ?? "", later[0] ?? ""]], oneSided: [] };
  }
  const shared = later.filter((name) => earlier.includes(name));
  if (shared.length === 0) {
    throw new UserError(
      `No variant of the baseline (${listSome(earlier)}) has the name of a current one (${listSome(later)}). ${howToChoose}`,
    );
  }
  const hasChosen = (baseline.chosen ?? current.chosen) !== undefined;
  return {
    pairs: shared.map((name) => [name, name]),
    oneSided: hasChosen ? [] : [...earlier, ...later].filter((name) => !shared.includes(name)),
  };
}
