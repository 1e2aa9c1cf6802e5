import {
  type Case,
  type CheckName,
  type Checks,
  type CommandSpec,
  type Status,
  statusOf,
} from "@evalfarm/protocol";
import { LIMITS, UserError, asText } from "@evalfarm/util";
import { isWorkedAnswer } from "./answers.ts";
import { type Checker, Ungradable, quoted } from "./checker.ts";
import { number } from "./number.ts";
import { statementsOf } from "./rubric.ts";
import { contains, exact, label } from "./text.ts";

type Setup = Pick<CommandSpec, "check" | "settings" | "model"> & { grader: object | null };
type JobCheck = "command" | "tests" | "rubric";

/** On the spot, or by a job. */
export type Grading = { kind: "built_in"; grade: (output: string) => Checks } | { kind: JobCheck };

export function takesAJob(check: CheckName): check is JobCheck {
  return check === "command" || check === "tests" || check === "rubric";
}

function obstacleTo(check: JobCheck, item: Case, { grader, model, settings }: Setup): string | null {
  if (check !== "rubric") return grader ? null : "the config has no grader command. Add command to [grader]";
  if (!model) return "the config names no judge. Add model and upstream to [grader]";
  const { length } = statementsOf(item, settings);
  if (length > LIMITS.rubricStatements) {
    return `it has over ${LIMITS.rubricStatements} statements. Keep those that matter`;
  }
  return length > 0 ? null : "it has no statement. Add rubric to [grader], or a rubric column";
}

/** A check without a verdict might have failed, so it leaves the attempt unassessed unless another did fail. */
export function outcomeOf(checks: Checks): { status: Status; message: string | null } {
  const status = statusOf(checks);
  const [name, unread] = Object.entries(checks).find(([, { pass }]) => pass === null) ?? [];
  if (name === undefined || status === "failed") return { status, message: null };
  return { status: "error", message: `no verdict on ${quoted(name)}: ${unread?.reason}` };
}

/** How the cases of one run are graded. */
export class Grader {
  readonly #setup: Setup;
  readonly #checkers = new Map<CheckName, Promise<Checker>>();

  constructor(setup: Setup) {
    this.#setup = setup;
  }

  /** @throws UserError where its check could not grade this case. */
  async gradingOf(item: Case): Promise<Grading> {
    const check = item.check ?? this.#setup.check;
    try {
      if (takesAJob(check)) {
        const obstacle = obstacleTo(check, item, this.#setup);
        if (obstacle) throw new Ungradable(obstacle);
        return { kind: check };
      }
      if (["exact", "contains", "label"].includes(check) && isWorkedAnswer(item.expected)) {
        throw new Ungradable(
          'its expected answer is a worked solution, which no output will repeat. Set check = "number" to compare with the number after ####',
        );
      }
      const checker = this.#checkers.get(check) ?? this.#load(check);
      this.#checkers.set(check, checker);
      const grade = (await checker)(item);
      return { kind: "built_in", grade: (output) => ({ [check]: grade(output) }) };
    } catch (error) {
      if (!(error instanceof Ungradable)) throw error;
      throw new UserError(
        `Case "${item.id}" cannot be graded by "${check}": ${error.message}. Its input is ${quoted(asText(item.input))}.`,
      );
    }
  }

  /** Two of them bring large libraries, which most runs can do without. */
  async #load(check: Exclude<CheckName, JobCheck>): Promise<Checker> {
    const { settings } = this.#setup;
    if (check === "regex") return (await import("./regex.ts")).regex(settings);
    if (check === "json_schema") return (await import("./json-schema.ts")).schemaCheck(settings);
    return { exact, contains, label: label(settings), number: number(settings) }[check];
  }
}
