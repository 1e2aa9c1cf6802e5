import { isDeepStrictEqual } from "node:util";
import { type Blobs, type Hash, MAX_REUSE_SOURCES, type RunSpec, runKindOf } from "@evalfarm/protocol";
import { UserError, listSome } from "@evalfarm/util";
import { editsBetween, readTree } from "@evalfarm/workspace";
import type { StoredRun } from "./store/runs.ts";
import { withStoredChoices } from "./stored-choices.ts";

/** The settings that a resume may not change, by their names in the config. */
function pinnedSettings(spec: RunSpec, hasDecided: boolean): Record<string, unknown> {
  const { evaluation, climb, variants, seed, timeout_seconds, sandbox } = spec;
  const { command, form, ...rest } = { command: null, ...evaluation };
  const {
    max_iterations: _mayIncrease,
    max_attempts: _mayChange,
    left_out: _hasTheOutputPath,
    ...climbing
  } = climb ?? {};
  // A misspelt check or metric shows only once the baseline has run, and correcting it must not waste that.
  const correctable = hasDecided ? {} : { objective: null, guardrails: null };
  return { [form]: command, ...rest, ...climbing, ...correctable, variants, seed, timeout_seconds, sandbox };
}

async function changedSettings(
  { spec: before, state }: StoredRun,
  after: RunSpec,
  blobs: Blobs,
): Promise<string[]> {
  const hasDecided = Boolean(state.climb?.steps.length);
  const [was, is] = [pinnedSettings(before, hasDecided), pinnedSettings(after, hasDecided)];
  const changed = Object.keys({ ...was, ...is }).filter((name) => !isDeepStrictEqual(was[name], is[name]));

  const now = await readTree(after.workspace, blobs);
  // Runs stored by version 0.1.0 have credential files in their snapshots, which must not count as edits.
  const credentials = new Set(after.choices?.credential_files);
  const editsSince = async (tree: Hash): Promise<string[]> =>
    editsBetween(await readTree(tree, blobs), now)
      .map((edit) => edit.path)
      .filter((path) => !credentials.has(path));
  // The user's workspace may contain a version that this climb kept.
  for (const { tree } of state.climb?.kept ?? []) if ((await editsSince(tree)).length === 0) return changed;
  const edited = await editsSince(before.workspace);
  return edited.length === 0 ? changed : [...changed, `the workspace (${listSome(edited, 5)})`];
}

/** The spec with which a run resumes. Throws a `UserError` if the submitted spec would mix incomparable results. */
export async function resumedSpec(run: StoredRun, submitted: RunSpec, blobs: Blobs): Promise<RunSpec> {
  const { spec } = run;
  const requested = await withStoredChoices(spec, submitted, blobs);
  const { name: command } = runKindOf(spec);
  if (command !== runKindOf(requested).name) {
    throw new UserError(
      `Cannot resume: this run was started by ${command}. Use that command, or a new --output.`,
    );
  }
  const changed = await changedSettings(run, { ...requested, choices: submitted.choices }, blobs);
  if (changed.length > 0) {
    throw new UserError(
      `Cannot resume: this has changed since the run started: ${changed.join(", ")}. Change it back, or start a new run with another --output.`,
    );
  }
  for (const [name, was, is] of [
    ["repeats", spec.repeats, requested.repeats],
    ["max_iterations", spec.climb?.max_iterations ?? 0, requested.climb?.max_iterations ?? 0],
  ] as const) {
    if (is < was) {
      throw new UserError(
        `Cannot resume: ${name} may only rise, and it went from ${was} to ${is}. Set it to ${was} or more.`,
      );
    }
  }
  const [made, limit = Infinity] = [run.state.climb?.attempts ?? 0, requested.climb?.max_attempts];
  if (limit < made && limit !== spec.climb?.max_attempts) {
    throw new UserError(
      `Cannot resume: max_attempts = ${limit}, and the climb has already made ${made}. Raise it.`,
    );
  }
  const { spec_version, workspace, provenance } = spec;
  const { provenance: _ofTheResume, ...rest } = requested;
  const sources = [spec, requested].flatMap(({ reuse }) => reuse?.sources ?? []);
  const reuse = {
    ...spec.reuse,
    sources: [...new Map(sources.map((one) => [one.run, one])).values()].slice(-MAX_REUSE_SOURCES),
  };
  return {
    ...rest,
    spec_version,
    workspace,
    ...(provenance && { provenance }),
    ...(sources.length > 0 && { reuse }),
  };
}
