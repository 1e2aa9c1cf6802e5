import {
  type CaseAttempts,
  type CaseLabels,
  type MeasurementSource,
  type Measured,
  type Measurement,
  type MeasureRequest,
  type MeasurementRef,
  lastRepeatOf,
} from "@evalfarm/decision";
import { type Attempt, type Hash, type Variant, type Version, subjectTraits } from "@evalfarm/protocol";
import { sum } from "@evalfarm/util";
import { attemptedCases, loadAttempt, readMeasurement } from "../../attempt-reader.ts";
import type { WorkflowRun } from "../../workflow-run.ts";
import type { Scope } from "../../store/attempts.ts";
import { scopeOf } from "../../subjects/pass.ts";
import type { Subject } from "../../subjects/subject.ts";
import { ungradedNotices } from "../attempt-errors.ts";
import { isEditAtFault } from "./control-run.ts";

/** Measures a climb's versions in sandboxes. */
export class LiveSource implements MeasurementSource<Attempt> {
  readonly canRerun = true;
  readonly fromSuite: boolean;
  readonly gradesFiles: boolean;
  readonly subject: Subject;
  /** The variant of each version that is not on the baseline's. */
  readonly variants = new Map<string, string>();
  /** The snapshot of each version that can be measured. */
  readonly trees = new Map<string, Hash>();
  /** True while a resume replays decided steps, whose measurements are only read from the store. */
  isReplaying = false;
  readonly #run: WorkflowRun;
  #labels: CaseLabels[] = [];
  #positions: Map<string, number> | undefined;

  constructor(run: WorkflowRun, subject: Subject) {
    this.subject = subject;
    const { gradesItself, gradesFiles } = subjectTraits(run.spec);
    this.fromSuite = gradesItself;
    this.gradesFiles = gradesFiles;
    this.#run = run;
  }

  async advance(request: MeasureRequest): Promise<void> {
    if (this.isReplaying) return;
    const { counts, through } = request;
    const versions = request.versions.map((name) => this.versionNamed(name));
    const repeats = counts
      ? [...counts.values()].reduce((a, b) => Math.max(a, b))
      : (through ?? request.repeats ?? this.#run.spec.repeats);
    await this.subject.measure({
      ...request,
      versions,
      repeats,
      positions: await this.#positionsOf(request),
      repeatsOf: counts && (({ item }) => counts.get(item.id) ?? 0),
    });
  }

  firstRepeats(ref: MeasurementRef, repeats: number): Promise<Measurement> {
    return readMeasurement(this.#run.store, this.scopeOf(ref), () => repeats);
  }

  async measure(request: MeasureRequest): Promise<Measured[]> {
    await this.advance(request);
    const positions = await this.#positionsOf(request);
    const measured: Measured[] = [];
    for (const version of request.versions) {
      const scope = this.scopeOf({ measurement: request.measurement, version });
      const tallies = await readMeasurement(
        this.#run.store,
        scope,
        (id) => lastRepeatOf(request, id),
        positions,
      );
      // Notices are shown while the climb runs, so they must not quote a sealed case.
      const open = tallies.filter((tally) => tally.split !== "sealed" && request.includes(tally));
      const name = request.versions.length > 1 ? `${request.label}, version ${version}` : request.label;
      if (!request.counts) this.#run.notice(...(await ungradedNotices(this.#run, scope, open, name)));
      measured.push({ measurement: request.measurement, version, tallies });
    }
    return measured;
  }

  faultOfEdit(error: unknown, kept: Measured, version: string): Promise<string | null> {
    return isEditAtFault(this.#run, this, error, kept, version);
  }

  resultName(): null {
    return null;
  }

  recover(): void {
    this.#run.clearHalt();
  }

  async countCases(includes: MeasureRequest["includes"]): Promise<number> {
    return sum(await this.#allLabels(), (item) => Number(includes(item)));
  }

  async #allLabels(): Promise<CaseLabels[]> {
    // A suite's cases are known only once its baseline has run.
    if (this.#labels.length > 0) return this.#labels;
    const labels: CaseLabels[] = [];
    for await (const { item } of this.#run.store.cases.inOrder(this.#run.id)) {
      labels.push({ id: item.id, split: item.split, suite: item.suite });
    }
    return (this.#labels = labels);
  }

  /** Undefined unless the request is a race's batch, which names its few cases. */
  async #positionsOf({ counts }: MeasureRequest): Promise<number[] | undefined> {
    if (!counts) return undefined;
    const positions = (this.#positions ??= new Map(
      (await this.#allLabels()).map(({ id }, position) => [id, position]),
    ));
    return [...counts.keys()].flatMap((id) => positions.get(id) ?? []).sort((a, b) => a - b);
  }

  async *tuningAttempts(measured: Measured): AsyncGenerator<CaseAttempts<Attempt>> {
    const { store, blobs } = this.#run;
    const scope = this.scopeOf(measured);
    for await (const { item, attempts: stored } of attemptedCases(
      store,
      scope,
      ({ split }) => split === "tuning",
    )) {
      yield { item, attempts: await Promise.all(stored.map((one) => loadAttempt(scope, item, one, blobs))) };
    }
  }

  treeOf(version: string): Hash {
    const tree = this.trees.get(version);
    if (tree === undefined) throw new Error(`Version ${version} has no snapshot`);
    return tree;
  }

  variantOf(version: string): Variant {
    const [{ variants }, chosen] = [this.#run.spec, this.variants.get(version)];
    const variant = variants.findLast(({ name }) => name === (chosen ?? name));
    if (!variant) throw new Error(`The run has no variant "${chosen}"`);
    return variant;
  }

  versionNamed(name: string): Version {
    return { name, tree: this.treeOf(name), variant: this.variantOf(name).name };
  }

  scopeOf({ measurement, version }: MeasurementRef): Scope {
    return scopeOf(this.#run, measurement, version, this.variantOf(version));
  }
}
