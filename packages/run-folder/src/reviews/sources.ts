import { existsSync, statSync } from "node:fs";
import { basename, dirname, extname, join, resolve } from "node:path";
import { type VariantChoice, matchVariants } from "@evalfarm/decision";
import { HARBOR_RESULT_FILE, readHarborJob, readResultFile } from "@evalfarm/formats";
import type { Gate } from "@evalfarm/protocol";
import { LIMITS, UserError, listSome } from "@evalfarm/util";
import type { InputFile } from "../params.ts";
import { type FolderVariant, variantsOfSweep } from "./sweep-results.ts";

/** An input that has not been copied into the output folder yet. */
export type ReviewSource = InputFile & Pick<FolderVariant, "read">;

interface RunFolder {
  noun: string;
  folder: string;
  variants: FolderVariant[];
}

interface Found extends Pick<ReviewSource, "read"> {
  /** The argument as the user typed it. `short` is its base name. */
  given: string;
  short: string;
  suffix: string;
  /** These are undefined for a file. */
  run?: RunFolder;
  variant?: string;
  gate?: Gate | undefined;
}

/** The results of a diff, and the names of its variants where there is more than one. */
interface DiffSources {
  results: Results;
  variants?: { compared: string[]; one_sided: string[] };
  /** The objective and guardrails that the current sweep recorded. */
  gate?: Gate | undefined;
}

type Results = [ReviewSource, ...ReviewSource[]];

function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}

/** Both a path and a variant's name may contain a `#`. */
export function pathAndVariant(argument: string): [path: string, variant?: string] {
  if (existsSync(argument)) return [argument];
  const mark = [...argument.matchAll(/#/g)].find(({ index }) => {
    const path = argument.slice(0, index);
    return isFolder(path) || (basename(path) === HARBOR_RESULT_FILE && existsSync(path));
  });
  return mark ? [argument.slice(0, mark.index), argument.slice(mark.index + 1)] : [argument];
}

/** A sweep or a Harbor job, which its `result.json` also stands for. Undefined for any other file. */
async function runAt(path: string): Promise<RunFolder | undefined> {
  const isJobFile = basename(path) === HARBOR_RESULT_FILE && !isFolder(path);
  if (!isJobFile && !isFolder(path)) return undefined;
  const folder = isJobFile ? dirname(path) : path;
  const job = await readHarborJob(folder);
  if (!job) return isJobFile ? undefined : { noun: "sweep", folder, variants: await variantsOfSweep(folder) };
  const variants = [...job].map(([variant, content]) => ({ variant, read: () => Promise.resolve(content) }));
  return { noun: "Harbor job", folder, variants };
}

async function find(argument: string): Promise<Found[]> {
  const [path, chosen] = pathAndVariant(argument);
  const run = await runAt(path);
  if (!run) {
    const read = (): Promise<Uint8Array> => readResultFile(argument);
    return [{ given: argument, short: basename(argument), suffix: extname(argument), read }];
  }
  const { noun, folder } = run;
  const variants = run.variants.filter(({ variant }) => chosen === undefined || variant === chosen);
  if (variants.length === 0) {
    const names = listSome(run.variants.map(({ variant }) => variant));
    throw new UserError(`The ${noun} in ${folder} has no variant "${chosen}". Choose one of: ${names}.`);
  }
  return variants.map(({ variant, gate, read }) => {
    const mark = chosen === undefined && variants.length === 1 ? "" : `#${variant}`;
    const short = `${basename(resolve(folder))}${mark}`;
    return { given: `${folder}${mark}`, short, suffix: ".json", run, variant, gate, read };
  });
}

function requireOne([first, ...others]: readonly Found[]): void {
  if (!first?.run || others.length === 0) return;
  const { noun, folder, variants } = first.run;
  const names = variants.map(({ variant }) => variant);
  throw new UserError(
    `The ${noun} in ${folder} has several variants: ${listSome(names)}. Choose one, as in '${folder}#${names[0]}'.`,
  );
}

function asSources(found: readonly Found[]): Results {
  const areDistinct = new Set(found.map(({ short }) => short)).size === found.length;
  const [first, ...rest] = found.map(({ given, short, suffix, read }, index) => ({
    name: areDistinct ? short : given,
    file: `inputs/${String(index).padStart(2, "0")}${suffix}`,
    read,
  }));
  if (first && found.length <= LIMITS.results) return [first, ...rest];
  throw new UserError(`That makes ${found.length} results, and a command takes 1 to ${LIMITS.results}.`);
}

/**
 * The results that a command's arguments name: files, or the folders of sweeps and Harbor jobs with a `#variant`.
 * @param allVariants whether a folder alone may stand for several results.
 */
export async function resultSources(args: readonly string[], allVariants: boolean): Promise<Results> {
  const found: Found[] = [];
  for (const argument of args) {
    const own = await find(argument);
    if (!allVariants) requireOne(own);
    found.push(...own);
  }
  return asSources(found);
}

/** The objective and guardrails that a result recorded, if it is a sweep's folder. */
export async function recordedGate(argument: string): Promise<Gate | undefined> {
  const [path] = pathAndVariant(argument);
  return existsSync(join(path, "summary.json")) ? (await find(argument))[0]?.gate : undefined;
}

/** A baseline and a current result for each variant that the two arguments share. */
export async function diffSources(baseline: string, current: string): Promise<DiffSources> {
  const [earlier, later] = [await find(baseline), await find(current)];
  const gate = later[0]?.gate;
  if (!earlier[0]?.run || !later[0]?.run) {
    // A file has no variant's name to match, so a folder beside one must stand for a single result.
    for (const found of [earlier, later]) requireOne(found);
    return { results: asSources([...earlier, ...later]), gate };
  }
  const choiceOf = (argument: string, found: readonly Found[]): VariantChoice => ({
    names: found.map(({ variant = "" }) => variant),
    chosen: pathAndVariant(argument)[1],
  });
  const { pairs, oneSided } = matchVariants(
    choiceOf(baseline, earlier),
    choiceOf(current, later),
    "Choose one of each, as in 'DIR#variant'.",
  );
  const named = (found: readonly Found[], name: string): Found[] =>
    found.filter(({ variant }) => variant === name);
  const results = asSources(
    pairs.flatMap(([before, after]) => [...named(earlier, before), ...named(later, after)]),
  );
  if (pairs.length === 1 && oneSided.length === 0) return { results, gate };
  return { results, gate, variants: { compared: pairs.map(([name]) => name), one_sided: oneSided } };
}
