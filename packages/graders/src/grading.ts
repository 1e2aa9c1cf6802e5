import { type Case, type GraderSpec, graderHeader } from "@evalfarm/protocol";
import { UserError, asText, copyWith } from "@evalfarm/util";
import * as z from "zod";
import { type GradeAttempt, type Grader, UngradableCase } from "./core/grader.ts";
import { GRADERS } from "./registry.ts";
import { quote } from "./text/normalize.ts";

/** The grader of a case: its own `check`, or else the table's. */
export function graderOf(item: Pick<Case, "check">, defaultCheck: string): Grader {
  const name = item.check ?? defaultCheck;
  const grader = GRADERS.find((candidate) => candidate.name === name);
  if (grader) return grader;
  throw new UserError(
    `There is no check ${quote(name)}. Use one of: ${GRADERS.map((known) => known.name).join(", ")}.`,
  );
}

/** A case as a grader with this `column` reads it. Undefined if the grader skips it. */
export function caseThrough(column: string | undefined, item: Case, field?: string): Case | undefined {
  if (column === undefined) return item;
  const value = Object.hasOwn(item.fields, column) ? item.fields[column] : undefined;
  if (value === undefined || value === null) return undefined;
  return copyWith(item, field ? { fields: { ...item.fields, [field]: value } } : { expected: value });
}

/** One of a run's graders, ready to grade the attempts at one case. */
export interface CaseGrader {
  spec: GraderSpec;
  grader: Grader;
  /** The case as it reads it. */
  item: Case;
  grade: GradeAttempt;
}

type PrepareCase = (item: Case) => GradeAttempt;

async function create(grader: Grader, spec: GraderSpec): Promise<PrepareCase> {
  const { data, error } = z.object(grader.settings).safeParse(spec.settings);
  if (data) return grader.create(data, spec);
  const key = String(error.issues[0]?.path[0]);
  throw new UserError(
    `The check "${grader.name}" needs \`${key}\` in ${graderHeader(spec.name)}. Add it there.`,
  );
}

/** The graders of one run, each created once with its settings. */
export class RunGraders {
  readonly #entries: { spec: GraderSpec; created: Map<Grader, Promise<PrepareCase>> }[];

  constructor(specs: readonly GraderSpec[]) {
    this.#entries = specs.map((spec) => ({ spec, created: new Map() }));
  }

  /** @throws UserError if a grader cannot grade the case. */
  async prepare(item: Case): Promise<CaseGrader[]> {
    const prepared: CaseGrader[] = [];
    for (const [index, { spec, created }] of this.#entries.entries()) {
      const grader = graderOf(index === 0 ? item : {}, spec.check);
      const read = caseThrough(spec.column, item, grader.columnField);
      if (!read) continue;
      const creating = created.get(grader) ?? create(grader, spec);
      created.set(grader, creating);
      try {
        prepared.push({ spec, grader, item: read, grade: (await creating)(read) });
      } catch (error) {
        if (!(error instanceof UngradableCase)) throw error;
        throw new UserError(
          `Case "${item.id}" cannot be graded by "${spec.name ?? grader.name}": ${error.message}. Its input is ${quote(asText(item.input))}.`,
        );
      }
    }
    if (prepared.length === 0 && this.#entries.length > 0) {
      throw new UserError(
        `Case "${item.id}" has nothing in any grader's \`column\`. Fill one in, or delete it.`,
      );
    }
    return prepared;
  }
}
