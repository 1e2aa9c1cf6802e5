import { strictCaseSchema } from "@evalfarm/graders";
import {
  type Hash,
  type ImagePin,
  type RunState,
  type SandboxSettings,
  appUpstreams,
  describeImage,
  hasDirectApp,
  judgeUpstreams,
  subjectTraits,
  userUpstreams,
  usesAppSandbox,
} from "@evalfarm/protocol";
import { UserError, linesOf } from "@evalfarm/util";
import { pinOnWorker, prepareOnWorker } from "../images.ts";
import { startLimits } from "../ledger/run-limits.ts";
import { APP_ITEM, PROPOSER_ITEM } from "../run.ts";
import type { WorkflowRun } from "../workflow-run.ts";
import type { PositionedCase } from "../store/cases.ts";
import { noSandbox } from "../subjects/pass.ts";
import { pinAgents } from "../subjects/tasks/agent-pins.ts";

const CASES_PER_COMMIT = 1000;

/** The `item` numbers that tell the prepare jobs apart. The judges' job only checks that some worker has their upstreams. */
const JUDGE_ITEM = PROPOSER_ITEM + 1;

export type Images = NonNullable<RunState["images"]>;

async function loadCases(run: WorkflowRun, blob: Hash): Promise<void> {
  const batch: PositionedCase[] = [];
  let position = 0;
  for await (const line of linesOf(run.blobs.open(blob))) {
    batch.push({ position: position++, item: strictCaseSchema.parse(JSON.parse(line)) });
    if (batch.length === CASES_PER_COMMIT) await run.store.cases.add(run.id, batch.splice(0));
  }
  await run.store.cases.add(run.id, batch);
}

async function pinImage(
  run: WorkflowRun,
  item: number,
  sandbox: SandboxSettings,
  commands: readonly string[][],
  pinned: ImagePin | null | undefined,
): Promise<ImagePin> {
  const programs = commands.flatMap((command) => command.slice(0, 1));
  run.startProgress(sandbox.build ? "building the image" : "preparing");
  try {
    return await pinOnWorker(run, { item, sandbox, programs, image: pinned ?? null });
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    const resuming =
      pinned && run.state.images ? `Cannot resume in the image ${describeImage(pinned)}. ` : "";
    const whose =
      item === PROPOSER_ITEM ? "The proposer's sandbox, which [propose_sandbox] sets, cannot be made. " : "";
    throw new UserError(resuming + whose + error.message);
  }
}

/** Tasks bring their own images, so this only checks that some worker will run tasks at all. */
async function requireTaskWorker(run: WorkflowRun): Promise<Omit<Images, "proposer">> {
  run.startProgress("preparing");
  await prepareOnWorker(run, { item: APP_ITEM, sandbox: run.spec.sandbox, programs: [], image: null });
  return { app: null, cases: run.state.images?.cases ?? [] };
}

async function pinAppImages(run: WorkflowRun): Promise<Omit<Images, "proposer">> {
  const { sandbox } = run.spec;
  const { commands } = subjectTraits(run.spec);
  const pinned = run.state.images;
  const { named, hasOthers } = await run.store.cases.imagesOf(run.id);
  // If every case names its own image, the default image need not exist, and one of theirs takes its place.
  const standIn = hasOthers ? undefined : (pinned?.cases[0]?.[0] ?? named[0]);
  const settings = standIn === undefined ? sandbox : { ...sandbox, image: standIn, build: null };
  const app = await pinImage(run, APP_ITEM, settings, commands, pinned?.app);
  const cases: Images["cases"] = pinned?.cases ?? (standIn === undefined ? [] : [[standIn, app]]);
  const upstreams = hasDirectApp(run.spec) ? [] : judgeUpstreams(run.spec);
  if (upstreams.length > 0) await pinImage(run, JUDGE_ITEM, { ...sandbox, upstreams }, [], app);
  return { app, cases };
}

/** Checks that some worker has each upstream that workers call themselves. */
async function requireUpstreams(run: WorkflowRun): Promise<void> {
  const names = hasDirectApp(run.spec) ? [...appUpstreams(run.spec), ...judgeUpstreams(run.spec)] : [];
  for (const name of new Set([...names, ...userUpstreams(run.spec)])) {
    run.startProgress("preparing");
    const sandbox = noSandbox(run.spec.sandbox, [name]);
    await prepareOnWorker(run, { item: JUDGE_ITEM, name, sandbox, programs: [], image: null });
  }
}

async function pinImages(run: WorkflowRun): Promise<Images> {
  const { evaluation, climb } = run.spec;
  const pinned = run.state.images;
  await requireUpstreams(run);
  const pinOwn = evaluation.form === "tasks" ? requireTaskWorker : pinAppImages;
  const { app, cases } = usesAppSandbox(run.spec) ? await pinOwn(run) : { app: null, cases: [] };
  if (!climb?.propose.length) return { app, cases, proposer: app };
  const proposer = await pinImage(
    run,
    PROPOSER_ITEM,
    climb.propose_sandbox,
    [climb.propose],
    pinned?.proposer,
  );
  return { app, cases, proposer };
}

/** Loads the cases, and has a worker pin the run's own images. Those of its cases are pinned as attempts need them. */
export async function prepare(run: WorkflowRun): Promise<Images> {
  const { cases } = subjectTraits(run.spec);
  run.notice(...run.spec.notices);
  if (cases && !run.state.images) await loadCases(run, cases);
  run.maxTimeoutSeconds = Math.max(run.spec.timeout_seconds, await run.store.cases.maxTimeoutSeconds(run.id));
  const images = await pinImages(run);
  if (run.spec.evaluation.form === "tasks") await pinAgents(run, run.spec.evaluation);
  await startLimits(run);
  run.update({ images, prepared: true });
  return images;
}
