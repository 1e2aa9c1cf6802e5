import { type Case, type Checks, type Status, statusOf } from "@evalfarm/protocol";
import { UserError, asText } from "@evalfarm/util";
import * as z from "zod";
import { type GradeAttempt, type Grader, type GradingSpec, UngradableCase } from "./core/grader.ts";
import { GRADERS } from "./registry.ts";
import { quote } from "./text/normalize.ts";

/** The grader of a case: its own `check`, or else the run's. */
export function graderOf(item: Pick<Case, "check">, defaultCheck: string): Grader {
  const name = item.check ?? defaultCheck;
  const grader = GRADERS.find((candidate) => candidate.name === name);
  if (grader) return grader;
  throw new UserError(
    `There is no check ${quote(name)}. Use one of: ${GRADERS.map((known) => known.name).join(", ")}.`,
  );
}

/** An unassessed check might have failed, so it makes the attempt an `error` unless another check did fail. */
export function outcomeOf(checks: Checks): { status: Status; message: string | null } {
  const status = statusOf(checks);
  const [name, unassessed] = Object.entries(checks).find(([, { pass }]) => pass === null) ?? [];
  if (name === undefined || status === "failed") return { status, message: null };
  return { status: "error", message: `no verdict on ${quote(name)}: ${unassessed?.reason}` };
}

/** The graders of one run, each created once with the run's settings. */
export class RunGraders {
  readonly #spec: GradingSpec;
  readonly #created = new Map<Grader, Promise<(item: Case) => GradeAttempt>>();

  constructor(spec: GradingSpec) {
    this.#spec = spec;
  }

  /** @throws UserError if the case's grader cannot grade it. */
  async prepare(item: Case): Promise<GradeAttempt> {
    const grader = graderOf(item, this.#spec.check);
    const created = this.#created.get(grader) ?? this.#create(grader);
    this.#created.set(grader, created);
    try {
      return (await created)(item);
    } catch (error) {
      if (!(error instanceof UngradableCase)) throw error;
      throw new UserError(
        `Case "${item.id}" cannot be graded by "${grader.name}": ${error.message}. Its input is ${quote(asText(item.input))}.`,
      );
    }
  }

  async #create(grader: Grader): Promise<(item: Case) => GradeAttempt> {
    const { data, error } = z.object(grader.settings).safeParse(this.#spec.settings);
    if (data) return grader.create(data, this.#spec);
    const key = String(error.issues[0]?.path[0]);
    throw new UserError(
      `The check "${grader.name}" needs \`${key}\` in the config's [grader] table. Add it there.`,
    );
  }
}
