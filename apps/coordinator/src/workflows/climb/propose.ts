import { type Hash, MAIN, type Step, type Tree, toBlob, stepName, versionOf } from "@evalfarm/protocol";
import { UserError, listSome } from "@evalfarm/util";
import { forbiddenEdits, patchBetween, readTree, withEdits, writeTree } from "@evalfarm/workspace";
import { callFile } from "../../attempt-reader.ts";
import { IncompleteError } from "../../run.ts";
import type { Climb } from "./climb-state.ts";

/** The edited tree, or why the step has nothing to measure. */
type Proposal = { tree: Hash } | { decision: "propose_failed" | "no_change"; reason: string };

export function parentTree({ run, source, decider }: Climb): Promise<Tree> {
  return readTree(source.treeOf(decider.parent.version), run.blobs);
}

/** The version that edits build on, as the proposer sees it. */
export async function proposerView(climb: Climb): Promise<Tree> {
  const { filter } = climb;
  return (await parentTree(climb)).filter((entry) => !filter.hidden.has(entry.path));
}

/** Runs the proposer, and applies its edits to the parent version. Throws a `UserError` if it edited a forbidden file. */
export async function propose(
  climb: Climb,
  place: Pick<Step, "iteration" | "candidate">,
  view: Tree,
  brief: Hash,
): Promise<Proposal> {
  const { run, spec, filter, source, decider } = climb;
  const { blobs } = run;
  const [version, { iteration, candidate }] = [versionOf(place), place];
  const [folder, step] = [`steps/${version}`, stepName(version)];
  const key = { ...source.scopeOf({ measurement: MAIN, version }), item: 0, repeat: 0 };
  const { values } = source.variantOf(decider.parent.version);
  const image = climb.images.proposer;
  if (!image) throw new Error("The proposer has no image");
  run.startProgress(`step ${iteration}: proposing`);
  const result = await run.execute({
    kind: "propose",
    key,
    command: spec.propose,
    values: { candidate: String(candidate), ...values, iteration: String(iteration) },
    folder: await writeTree(view, blobs),
    timeout_seconds: spec.propose_timeout_seconds,
    sandbox: spec.propose_sandbox,
    image,
    masks: filter.masks,
    brief,
    context: filter.context,
    allow: spec.allow,
    scratch: spec.propose_scratch,
  });
  if (result.kind === "error") {
    throw new IncompleteError(`propose (step ${step}) could not be run: ${result.message}.`);
  }

  run.publish({
    [`${folder}/rationale.txt`]: await toBlob(result.stdout, blobs),
    [`${folder}/propose-stderr.log`]: await toBlob(result.stderr, blobs),
    ...(await callFile(`${folder}/propose-calls.jsonl`, result.log, blobs)),
  });
  const calls = result.log?.calls ?? [];
  if (result.failure && calls.length > 0 && calls.every(({ status }) => (status ?? 0) >= 400)) {
    // Every further step would fail the same way, and the climb would seem to have found nothing.
    await run.store.results.redoOnResume(key, "propose");
    throw new UserError(
      `No model call of the proposer succeeded in step ${step}. The last: ${calls.at(-1)?.error}`,
    );
  }
  if (result.failure) return { decision: "propose_failed", reason: `the proposer ${result.failure.message}` };

  const forbidden = forbiddenEdits(result.edits, spec, filter.hidden);
  if (forbidden.length > 0) {
    await run.store.results.redoOnResume(key, "propose");
    throw new UserError(
      `The proposer made changes that it may not make in step ${step}: ${listSome(forbidden)}. None was evaluated or applied. ` +
        "Add a path to allow, or to propose_scratch to have its changes dropped, and start a new climb with another --output; or retry the same proposer with --resume.",
    );
  }
  const before = await parentTree(climb);
  const after = withEdits(before, result.edits);
  run.publish({ [`${folder}/patch.diff`]: await blobs.write(await patchBetween(before, after, blobs)) });
  if (result.edits.length === 0) return { decision: "no_change", reason: "the proposer changed nothing" };
  return { tree: await writeTree(after, blobs) };
}
