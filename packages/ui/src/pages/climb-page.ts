import {
  BASELINE,
  type ClimbOutcome,
  type ClimbReport,
  type FinalVerdict,
  type FinalSources,
  type KeptVersion,
  MAIN,
  type RunState,
  type Step,
  lastKept,
  sealedMeasurement,
  versionOf,
} from "@evalfarm/protocol";
import { groupBy, parseOwnJson, truncate } from "@evalfarm/util";
import { describeCost } from "../changes.ts";
import { lostRace, withParents } from "../climb-steps.ts";
import {
  climbFrontier,
  describeLooks,
  describeSearch,
  describeSwitch,
  outcomeTables,
} from "../climb-story.ts";
import { spendTables } from "../spend.ts";
import { climbVerdict, noVerdict } from "../verdicts.ts";
import type { ClimbBody, Excerpt, Page, ColumnPair, PageStep, TriagedCase } from "./page.ts";
import type { RunOutline } from "./outline.ts";
import { whyUnfinished } from "./sweep-page.ts";
import { columnPair, versionColumn } from "./columns.ts";

const EXCERPT_CHARS = 200_000;
/** Shared among the steps, so that a long climb's page stays small. */
const STEP_CHARS = { scored: 1_000_000, raced: 250_000 };
const MAX_TRIAGED = 20;
/** Only the latest stalls list their cases. */
const MAX_STALLS = 5;

/** Leaves out what the page does not show, which is most of a lost race. */
function shownOf<Shown extends Step>({
  aim,
  pace,
  ...step
}: Shown): Omit<Shown, "aim" | "pace"> & Pick<PageStep, "racedCases"> {
  if (!lostRace(step)) return step;
  const figures = { tuning: null, tuning_delta: null, cost: null, objective: undefined };
  return { ...step, ...figures, racedCases: step.tuning?.cases };
}

function reasonsOf({ reason, cost, caveats }: FinalVerdict): string[] {
  return [`Why: ${reason}.`, ...describeCost(cost), ...caveats];
}

function measurementOf({ results }: ClimbReport, { result }: KeptVersion): string {
  return results[`results/${result}`]?.measurement ?? MAIN;
}

/** Infers the sources of an older climb, which did not record them. Wrong only if a kept version was remeasured. */
function presumedSources(run: RunOutline, climb: ClimbReport, { headline }: FinalVerdict): FinalSources {
  const kept = lastKept(climb);
  // A suite runs its sealed cases in every measurement.
  const sealed = headline.measurement ?? (run.gradesItself ? null : sealedMeasurement(kept.name));
  return { baseline: measurementOf(climb, climb.kept[0]), kept: measurementOf(climb, kept), sealed };
}

function finalColumns(run: RunOutline, climb: ClimbReport, final: FinalVerdict): ClimbBody["finalColumns"] {
  const { baseline, kept, sealed } = climb.final_sources ?? presumedSources(run, climb, final);
  const pairing = (earlier: string, later = earlier): ColumnPair =>
    columnPair(
      { version: BASELINE, measurement: earlier },
      { version: lastKept(climb).name, measurement: later },
    );
  const open = pairing(baseline, kept);
  const { measurement, splits } = final.headline;
  return {
    tuning: open,
    held_out: measurement !== null && splits.includes("held_out") ? pairing(measurement) : open,
    sealed: sealed === null ? open : pairing(sealed),
  };
}

const NO_STORY = { search: null, frontier: null, looks: [], todo: [] };

function storyOf(climb: ClimbReport): Pick<ClimbBody, keyof typeof NO_STORY> {
  const { final, attempts = null } = climb;
  const [outcomes = null] = outcomeTables(climb);
  return {
    search: {
      summary: describeSearch(climb),
      total: final?.headline.measurement || final?.sealed ? attempts : null,
      outcomes,
    },
    frontier: climbFrontier(climb),
    looks: final ? describeLooks(final) : [],
    todo: describeSwitch(climb),
  };
}

/** @param read gives the text of a file by its path in the run folder, which is empty if there is none. */
export async function climbPage(
  run: RunOutline,
  state: RunState,
  read: (path: string) => Promise<string>,
): Promise<Page> {
  const { climb, error, spend, notices } = state;
  const { noise = null, steps = [], hidden = [] } = climb ?? {};
  const final = (state.status === "complete" && climb?.final) || null;
  const excerpt = async (path: string, maxChars: number): Promise<Excerpt | null> => {
    const text = await read(path);
    return text.trim() === ""
      ? null
      : { path, text: truncate(text, maxChars, ""), isCut: text.length > maxChars };
  };
  const triaged = async (path: string): Promise<TriagedCase[]> => {
    const { failures = [] } = (parseOwnJson(await read(path)) ?? {}) as { failures?: TriagedCase[] };
    const byCategory = groupBy(failures, ({ category }) => category);
    return [...byCategory.values()].flatMap((cases) => cases.slice(0, MAX_TRIAGED));
  };

  const raced = steps.filter(lostRace).length;
  const stalls = steps
    .filter(({ stall }) => stall)
    .slice(-MAX_STALLS)
    .map(versionOf);
  const shown: PageStep[] = [];
  for (const step of withParents(steps)) {
    const { measurement, against, parent } = step;
    const version = versionOf(step);
    const share = lostRace(step) ? STEP_CHARS.raced / raced : STEP_CHARS.scored / (steps.length - raced);
    const maxChars = Math.min(EXCERPT_CHARS, Math.floor(share));
    shown.push({
      ...shownOf(step),
      columns:
        measurement === null
          ? null
          : columnPair(against ?? { version: parent, measurement }, { version, measurement }),
      patch: await excerpt(`steps/${version}/patch.diff`, maxChars),
      rationale: await excerpt(`steps/${version}/rationale.txt`, maxChars),
      triaged: stalls.includes(version) ? await triaged(`steps/${version}/triage.json`) : [],
    });
  }
  const columns = climb && final && finalColumns(run, climb, final);
  const baseline = versionColumn({
    version: BASELINE,
    measurement: climb ? measurementOf(climb, climb.kept[0]) : MAIN,
  });
  const diff = await excerpt("final.diff", EXCERPT_CHARS);
  const story = climb ? storyOf({ ...climb, final, stopped: final && climb.stopped }) : NO_STORY;
  return {
    title: `Hill climb of ${run.name}`,
    verdict: final ? climbVerdict(final) : noVerdict(whyUnfinished(state)),
    reasons: final ? reasonsOf(final) : error ? [error] : [],
    body: {
      kind: "climb",
      noise,
      steps: shown,
      baseline,
      final,
      finalColumns: columns,
      hidden,
      diff,
      ...story,
    },
    counting: { fromSuite: run.gradesItself },
    findings: [],
    tables: spendTables(spend),
    notes: notices,
  };
}

/** @param columns the baseline's, then each step's. */
export function climbReviewPage(review: ClimbOutcome, columns: readonly string[]): Page {
  const { noise, steps, final, notices } = review;
  const [baseline = BASELINE] = columns;
  let kept = baseline;
  const shown = withParents(steps).map((step) => {
    const pairing: ColumnPair = { earlier: kept, later: columns[step.iteration] ?? kept };
    if (step.decision === "keep") {
      kept = pairing.later;
    }
    return { ...shownOf(step), columns: pairing, patch: null, rationale: null, triaged: [] };
  });
  const ends = { earlier: baseline, later: kept };
  const bySplit = { tuning: ends, held_out: ends, sealed: ends };
  return {
    title: "Review of a hill climb",
    verdict: final ? climbVerdict(final) : noVerdict("the review has no final test"),
    reasons: final ? reasonsOf(final) : [],
    body: {
      kind: "climb",
      noise,
      steps: shown,
      baseline,
      final,
      finalColumns: bySplit,
      hidden: null,
      diff: null,
      ...NO_STORY,
    },
    findings: [],
    tables: [],
    notes: notices,
  };
}
