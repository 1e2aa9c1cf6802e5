import { stat } from "node:fs/promises";
import { basename, dirname, extname } from "node:path";
import { CopyDetector, LeakDetector, sampleCases } from "@evalfarm/decision";
import { type Case, graderTables } from "@evalfarm/protocol";
import { hashFile, isProse } from "@evalfarm/workspace";
import type { RunDraft } from "./draft.ts";
import { type DiskFile, type Scan, type ScanOptions, scanFiles } from "./scan.ts";

/** A copy of the case file contains a large share of the cases, so searching for a sample is enough. */
const MAX_SAMPLED_CASES = 2000;
/** Stratifying takes a hundred bytes for each case, so a larger set is first thinned to about this many. */
const MAX_STRATIFIED_CASES = 100_000;
const UNREADABLE_TABLE = /\.(?:parquet|feather|arrow|avro|orc|numbers|xlsb|7z|rar|lz4|br)$/i;

export interface CaseScan extends Scan {
  /** The files that copy the case file, each alone or together with others. */
  copies: Set<string>;
  /** The files among `copies` that are each a copy by themselves. */
  wholeCopies: string[];
}

export function isUnseen({ split }: Case): boolean {
  return split === "held_out" || split === "sealed";
}

function sampleOf(cases: readonly Case[]): readonly Case[] {
  // An irrational step, so that no period in the file's order can hide a kind of case.
  const thinned = cases.filter((_, at) => (at * Math.SQRT2) % 1 < MAX_STRATIFIED_CASES / cases.length);
  return sampleCases(thinned, MAX_SAMPLED_CASES, 0);
}

/**
 * Searches files for an eval's cases, and in a climb for credentials too. A suite's cases are not known yet, so they
 * are not searched for.
 */
export class CaseSearch {
  readonly hasUnseen: boolean;
  readonly #search: ScanOptions;
  readonly #caseFile: string | undefined;

  constructor({ kind, config, paths, cases }: RunDraft) {
    this.hasUnseen = cases?.some(isUnseen) ?? false;
    this.#caseFile = cases ? paths.cases : undefined;
    const minChars = config.leak_min_chars;
    this.#search = {
      copies: cases ? new CopyDetector(sampleOf(cases), minChars) : undefined,
      unseen: cases && this.hasUnseen ? new LeakDetector(cases, minChars, graderTables(config)) : undefined,
      credentials: kind === "climb",
    };
  }

  async scan(files: readonly DiskFile[], exhaustive: boolean): Promise<CaseScan> {
    const { copies: finder, credentials } = this.#search;
    const scan = await scanFiles(finder || credentials ? files : [], { exhaustive, ...this.#search });
    // With a split, tuning cases may appear in files: they can be the app's few-shot examples.
    const revealing = scan.findings.filter(({ answered }) =>
      [...answered].some((item) => !this.hasUnseen || isUnseen(item)),
    );
    const whole = new Set(revealing.filter(({ answered }) => finder?.isCopy(answered)));
    // A copy may be split into one file for each case. Prose files are exempt, since a retrieval corpus looks the same.
    const pieces = revealing.filter((finding) => !whole.has(finding) && !isProse(finding.path));
    const arePiecesCopy = finder?.isCopy(new Set(pieces.flatMap(({ answered }) => [...answered])));
    const wholeCopies = [...(await this.#binaryCopiesIn(files)), ...whole].map(({ path }) => path);
    const copies = new Set([...wholeCopies, ...(arePiecesCopy ? pieces : []).map(({ path }) => path)]);
    return { ...scan, copies, wholeCopies };
  }

  /**
   * Finds copies that a text search misses: files identical to the case file, and files of the same name in a format
   * that cannot be read.
   */
  async #binaryCopiesIn(files: readonly DiskFile[]): Promise<DiskFile[]> {
    const caseFile = this.#caseFile;
    if (caseFile === undefined) return [];
    const { size } = await stat(caseFile);
    const stem = `${dirname(caseFile)}/${basename(caseFile, extname(caseFile))}.`;
    const copies = files.filter(
      ({ location }) => location.startsWith(stem) && UNREADABLE_TABLE.test(location),
    );
    let hash: string | undefined;
    for (const file of files.filter((candidate) => candidate.size === size)) {
      hash ??= await hashFile(caseFile);
      if ((await hashFile(file.location).catch(() => null)) === hash) copies.push(file);
    }
    return copies;
  }
}
