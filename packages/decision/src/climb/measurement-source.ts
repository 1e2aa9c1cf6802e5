import type { Case } from "@evalfarm/protocol";
import { sharingTallier } from "../scores/shared-tallies.ts";
import { type Measurement, type ScoredAttempt } from "../scores/tally.ts";
import type { TriageEvidence } from "./triage.ts";

export type CaseLabels = Pick<Case, "id" | "split" | "suite">;

/** A request to measure one or more versions, with their attempts interleaved. */
export interface MeasureRequest {
  /** The measurement's name. The same name returns the same attempts; a new name runs new ones, with new seeds. */
  measurement: string;
  versions: readonly string[];
  /** Null for saved results. */
  repeats: number | null;
  /** If set, only the repeats up to this one are run and read. Never set for a suite. */
  through?: number;
  /** If set, each case's own last repeat, by id, in place of `through`. */
  counts?: ReadonlyMap<string, number>;
  /** Selects the cases to run. A suite ignores this and runs them all. */
  includes(this: void, item: CaseLabels): boolean;
  /** For the progress bar and messages. */
  label: string;
}

/** The last repeat of a case that a request reads. */
export function lastRepeatOf({ counts, through = Infinity }: Partial<MeasureRequest>, id: string): number {
  return counts ? (counts.get(id) ?? 0) : through;
}

/** Identifies one version's results within a measurement. */
export interface MeasurementRef {
  measurement: string;
  version: string;
}

export interface Measured extends MeasurementRef {
  tallies: Measurement;
}

export interface CaseAttempts<Recorded> {
  item: Case;
  attempts: Recorded[];
}

/** Where a climb's measurements come from: sandboxes, saved results or a simulation. */
export interface MeasurementSource<Recorded extends TriageEvidence = TriageEvidence> {
  /** False if each version has just one saved result, which answers every request. */
  readonly canRerun: boolean;
  /** Whether a suite grades itself, so that edited code can skip or break a check. */
  readonly fromSuite: boolean;
  /** Whether the grader also reads collected files, so that equal outputs may rightly differ. */
  readonly gradesFiles: boolean;
  measure(request: MeasureRequest): Promise<Measured[]>;
  /** Runs a request's attempts without reading or reporting them, since more repeats may follow. */
  advance(request: MeasureRequest): Promise<void>;
  /** Tallies the first `repeats` repeats, which must already have run. */
  firstRepeats(ref: MeasurementRef, repeats: number): Promise<Measurement>;
  /** Called when measuring an edit throws. Returns why the edit caused the error, or null to have it rethrown. */
  faultOfEdit?(error: unknown, kept: Measured, version: string): Promise<string | null>;
  /** A version's name in messages, such as its result file. Null to name it by its step. */
  resultName(version: string): string | null;
  /** Lets jobs start again after an error has stopped them all. */
  recover?(): void;
  /** Valid after the first measurement. */
  countCases(includes: MeasureRequest["includes"]): Promise<number>;
  tuningAttempts(
    measured: Measured,
  ): AsyncIterable<CaseAttempts<Recorded>> | Iterable<CaseAttempts<Recorded>>;
}

type SourceTraits = Pick<MeasurementSource, "canRerun" | "fromSuite" | "gradesFiles" | "resultName">;

interface SavedMeasurements<Saved> extends SourceTraits {
  cases: readonly Case[];
  /** @throws UserError if that measurement was not saved. */
  attemptsOf(measurement: string, version: string): Pick<ReadonlyMap<string, Saved[]>, "get">;
}

/** A measurement source that reads saved attempts, for reviews and `verify`. */
export function savedSource<Saved extends ScoredAttempt & TriageEvidence>(
  saved: SavedMeasurements<Saved>,
): MeasurementSource<Saved> {
  const tallyCase = sharingTallier();
  const recorded = (measurement: string, version: string): CaseAttempts<Saved>[] => {
    const attempts = saved.attemptsOf(measurement, version);
    return saved.cases
      .map((item) => ({ item, attempts: attempts.get(item.id) }))
      .filter((found): found is CaseAttempts<Saved> => found.attempts !== undefined);
  };
  const talliesOf = (
    { measurement, version }: MeasurementRef,
    request: Partial<MeasureRequest>,
  ): Measurement =>
    recorded(measurement, version).map(({ item, attempts }) => {
      const last = lastRepeatOf(request, item.id);
      return tallyCase(
        item,
        last === Infinity ? attempts : attempts.filter(({ repeat = 1 }) => repeat <= last),
      );
    });
  return {
    ...saved,
    measure: async ({ measurement, versions, ...request }) =>
      versions.map((version) => ({
        measurement,
        version,
        tallies: talliesOf({ measurement, version }, request),
      })),
    advance: async () => undefined,
    firstRepeats: async (ref, through) => talliesOf(ref, { through }),
    countCases: async (includes) => saved.cases.filter(includes).length,
    tuningAttempts: ({ measurement, version }) =>
      recorded(measurement, version).filter(({ item }) => item.split === "tuning"),
  };
}
