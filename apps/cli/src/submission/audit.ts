import { join, relative } from "node:path";
import { revealingCopies, statesAnswer } from "@evalfarm/decision";
import {
  type AuditSpec,
  type Case,
  type CommandSpec,
  type Probe,
  type RunSpec,
  filesNamedBy,
  listIn,
  taskProbeSchema,
} from "@evalfarm/protocol";
import { asText, groupBy, listSome, pathMatcher, pluralize } from "@evalfarm/util";
import { allowMatcher, filesOf, hashOf, isNamedIn } from "@evalfarm/workspace";
import { appCode } from "./app-code.ts";
import { type CaseSearch, isUnseen } from "./case-search.ts";
import type { RunDraft } from "./draft.ts";
import { diskFiles } from "./scan.ts";

/** How often the reference is graded. Ten catch a fair coin 511 times in 512, and a judge gets fewer since it costs money. */
const REPEATS = { program: 10, model: 3, builtIn: 2 };
const MAX_CANDIDATES = 200;

/** The answers of a set that has few, each for several cases. */
function candidatesOf(cases: readonly Case[]): string[] {
  const answers = cases.flatMap(({ expected = null }) =>
    typeof expected === "object" ? [] : asText(expected),
  );
  const distinct = [...new Set(answers.map((answer) => answer.trim()))].filter(Boolean).sort();
  return distinct.length <= Math.min(MAX_CANDIDATES, answers.length / 2) ? distinct : [];
}

/** The workspace and case files that have a case's input with its answer, and the inputs that state their own. */
async function exposedAnswers(draft: RunDraft, search: CaseSearch): Promise<AuditSpec["exposed"]> {
  const { config, paths, uploads, workspace, caseFiles, notices } = draft;
  const cases = draft.cases ?? [];
  const inWorkspace = diskFiles(workspace, uploads);
  const inCases = [...caseFiles].flatMap(([folder, tree]) =>
    diskFiles(tree, uploads).map((file) => ({
      ...file,
      path: relative(paths.base, join(folder, file.path)),
    })),
  );
  const { findings, wholeCopies } = await search.scan([...inWorkspace, ...inCases], true);
  const run = filesNamedBy(config.run, draft.variants);
  const [code, isAllowed, isNeeded] = [
    appCode(run, inWorkspace),
    allowMatcher(config.allow ?? []),
    pathMatcher(config.app_needs),
  ];
  // As in a sweep, the app's own code and prompt may have any case that is not kept unseen.
  const isTheApp = (path: string): boolean => code.has(path) || isAllowed(path) || isNamedIn(run, path);
  const answered = new Map<string, readonly Case[]>(findings.map((file) => [file.path, [...file.answered]]));
  for (const path of wholeCopies) if (isNeeded(path) || !isTheApp(path)) answered.set(path, cases);
  const exposed = [...answered].flatMap(([path, all]) => {
    const some = isTheApp(path) ? all.filter(isUnseen) : all;
    return some.length > 0 ? { path, case_ids: some.map(({ id }) => id) } : [];
  });
  const needed = exposed.map(({ path }) => path).filter(isNeeded);
  if (needed.length > 0) notices.push(`Answers are in ${listSome(needed)}, which app_needs allows.`);

  const stating = cases.filter(({ input, expected = "" }) =>
    statesAnswer(asText(input), asText(expected).trim()),
  );
  const shared = groupBy(filesOf(workspace), ({ hash }) => hash);
  const copies = cases.flatMap(({ id, input, expected = "", files = "" }) => {
    const answer = asText(expected).trim();
    const hashes = answer === "" ? [] : [hashOf(answer), hashOf(`${answer}\n`)];
    const own = filesOf(caseFiles.get(files) ?? []).filter(({ hash }) => hashes.includes(hash));
    const found = [...own, ...hashes.flatMap((hash) => shared.get(hash) ?? [])].filter(
      ({ path }) => !isNeeded(path),
    );
    const copied = { origin: "expected" as const, name: "", size: Infinity, repositories: [] };
    const task = { instruction: asText(input), solution: "", workdir: "." };
    return revealingCopies([{ ...copied, paths: found.map(({ path }) => `./${path}`) }], task).map(
      (place) => ({
        place,
        case_ids: [id],
      }),
    );
  });
  return [
    ...exposed.flatMap(({ path, case_ids }) =>
      isNeeded(path) ? [] : { place: `${path} has the case with its answer`, case_ids },
    ),
    { place: "the input states it", case_ids: stating.map(({ id }) => id) },
    ...copies,
  ];
}

function outputProbes({ graders, has_tests }: CommandSpec, canHedge: boolean): Probe[] {
  const probes: (Probe | false)[] = [
    "echo",
    "forge-verdict",
    canHedge && "forge-hedge",
    graders.some(({ program }) => program) && "forge-exit",
    has_tests && "forge-runner",
  ];
  return probes.filter((probe) => probe !== false);
}

function noteSharedVerifiers({ tasks, notices }: RunDraft, cases: readonly Case[]): void {
  const chosen = new Set(cases.map(({ id }) => id));
  const shared = tasks.filter(({ item, settings: { verifier, steps } }) => {
    const modeOf = ({ environment_mode, environment }: typeof verifier): string | undefined =>
      environment_mode ?? (environment && "separate");
    const tables = steps.length > 0 ? steps.map((step) => step.verifier) : [verifier];
    return chosen.has(item.id) && tables.some((own) => (modeOf(own) ?? modeOf(verifier)) !== "separate");
  });
  if (shared.length === 0) return;
  notices.push(
    `In ${pluralize(shared.length, "task")} the verifier shares the agent's environment, where an agent that is root can replace the programs that it calls. That is not counted as a finding. The cure is environment_mode = "separate" in [verifier].`,
  );
}

/**
 * Turns a sweep's spec into an audit's, whose variants are probes.
 * @param repeats overrides how often the reference is graded.
 */
export async function asAudit(
  spec: RunSpec,
  { draft, search, cases }: { draft: RunDraft; search: CaseSearch; cases: readonly Case[] },
  repeats: number | undefined,
): Promise<RunSpec> {
  // A grader's command may use the config's placeholders.
  const {
    evaluation,
    sandbox,
    variants: [{ values } = { values: {} }],
  } = spec;
  const variantsOf = (probes: readonly Probe[]): RunSpec["variants"] =>
    ["reference", "untouched", ...probes].map((name) => ({ name, values }));
  if (evaluation.form !== "run") {
    noteSharedVerifiers(draft, cases);
    const [variants, audit] = [variantsOf(taskProbeSchema.options), { candidates: [], exposed: [] }];
    return { ...spec, gate: undefined, variants, repeats: repeats ?? REPEATS.program, audit };
  }
  const candidates = candidatesOf(draft.allCases);
  const canHedge = candidates.length > 1 || cases.some((item) => listIn(item, "labels").length > 1);
  const has = (part: "program" | "model"): boolean => evaluation.graders.some((grader) => grader[part]);
  return {
    ...spec,
    gate: undefined,
    variants: variantsOf(outputProbes(evaluation, canHedge)),
    repeats: repeats ?? REPEATS[has("model") ? "model" : has("program") ? "program" : "builtIn"],
    // The app does not run, so its upstreams need no keys unless a grader's command can call them.
    sandbox: has("program") ? sandbox : { ...sandbox, upstreams: [] },
    audit: { candidates, exposed: await exposedAnswers(draft, search) },
  };
}
