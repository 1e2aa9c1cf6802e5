import type { LabelScore, LabellerScore } from "@evalfarm/protocol";
import { formatCount, percent, pluralize, truncate } from "@evalfarm/util";
import { MAX_ROWS, type Report, nonEmpty, tableOf } from "./report.ts";

const NOT_A_SAMPLE =
  "People choose what to label, and mostly label mistakes, so the share of labels that agree says little. The upper bound counts every unlabelled grade as right. For an estimate, judge a blind sample: evalfarm judge-packet grader RESULT --output DIR";

function sentence({ name, labelled, agreed, agreement_at_most }: LabellerScore, graded: number): string {
  const unread = graded - labelled;
  const figure = `${unread > 0 ? "at most " : ""}${percent(agreement_at_most)}`;
  const rest = unread > 0 ? `, and has not labelled ${formatCount(unread)}` : "";
  return `${name} disagrees with ${formatCount(labelled - agreed)} of ${pluralize(graded, "grade")}${rest}, so agreement with the grader is ${figure}.`;
}

export function labelsReport({ graded, judges, between_judges, disagreements }: LabelScore): Report {
  const varies = (key: "version" | "measurement", usual: string): boolean =>
    disagreements.some((label) => label[key] !== "" && label[key] !== usual);
  const tables = nonEmpty(
    tableOf("Labels", judges, {
      by: ({ name }) => name,
      labelled: ({ labelled }) => labelled,
      agreed: ({ agreed }) => agreed,
      "wrongly passed": ({ wrong_passes }) => wrong_passes,
      "wrongly failed": ({ wrong_fails }) => wrong_fails,
    }),
    tableOf("Between people", between_judges, {
      people: (pair) => pair.judges.join(" and "),
      "agree, where both labelled": ({ count, of }) => `${count} of ${of}`,
    }),
    tableOf("Disagreements", disagreements.slice(0, MAX_ROWS), {
      case: ({ case_id }) => case_id,
      version: varies("version", "00-baseline") && (({ version }) => version),
      measurement: varies("measurement", "main") && (({ measurement }) => measurement),
      variant: ({ variant }) => variant,
      repeat: ({ repeat }) => repeat,
      "the grader": ({ recorded }) => recorded,
      by: ({ by }) => by,
      label: ({ verdict, note }) => `${verdict}${note && `: ${truncate(note, 120)}`}`,
    }),
  );
  const notes = [
    judges.some(({ labelled }) => labelled < graded) && NOT_A_SAMPLE,
    disagreements.length > MAX_ROWS &&
      `The first ${MAX_ROWS} of ${disagreements.length} labels on disputed grades are shown; the JSON has all.`,
  ].filter((note) => note !== false);
  return {
    title: "Labelled grades",
    headline: judges.map((judge) => sentence(judge, graded)).join(" "),
    tables,
    notes,
  };
}
