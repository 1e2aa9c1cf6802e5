import type { WatchedRun } from "@evalfarm/protocol";
import {
  Select,
  ErrorNotice,
  Link,
  ReportView,
  navigate,
  useAsync,
  useHashParams,
  useTitle,
} from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { Commit, RunName, RunState, Score, Submitted, shortId } from "./run-facts.tsx";
import { useRun } from "./use-run.ts";
import { useSession } from "./session.ts";

interface SideProps {
  label: string;
  run: WatchedRun;
  variant: string | undefined;
  onChoose(this: void, variant: string): void;
}

function Side({ label, run, variant, onChoose }: SideProps): JSX.Element {
  const scores = run.scores.filter((score) => (variant || score.variant) === score.variant);
  return (
    <div class="facts card" role="group" aria-label={label}>
      <b class="hint caption">{label}</b>
      <RunName run={run} />
      <Commit run={run} />
      {run.status === "complete" ? <Score run={{ ...run, scores }} /> : <RunState run={run} />}
      <Submitted run={run} />
      {run.variants.length > 1 && (
        <Select
          label={`${label} variant`}
          value={variant ?? ""}
          none="matched by name"
          options={run.variants}
          onChoose={onChoose}
        />
      )}
    </div>
  );
}

function Comparison({ baseline, current }: Record<"baseline" | "current", WatchedRun>): JSX.Element {
  const { api } = useSession();
  const { variant, baseline_variant } = useHashParams();
  const sides = { baseline: baseline.id, baseline_variant, variant };
  const here = { run: current.id, ...sides };
  const key = JSON.stringify(here);
  const isLive = [baseline, current].some(({ status }) => status === "running");
  const version = isLive ? "" : `${baseline.revision} ${current.revision}`;
  const { value, error } = useAsync(key, () => api.comparison(current.id, sides), false, version);
  const swapped = {
    run: baseline.id,
    variant: baseline_variant,
    baseline: current.id,
    baseline_variant: variant,
  };
  return (
    <>
      <div class="sides">
        <Side
          label="Baseline"
          run={baseline}
          variant={baseline_variant}
          onChoose={(name) => navigate({ ...here, baseline_variant: name })}
        />
        <Side
          label="Current"
          run={current}
          variant={variant}
          onChoose={(name) => navigate({ ...here, variant: name })}
        />
      </div>
      <p class="swap">
        <Link to={swapped}>Swap them</Link>
      </p>
      <ErrorNotice message={error} />
      {value && (
        <ReportView
          key={key}
          page={value.page}
          source={api.sourceOf(value.sides)}
          isLive={isLive}
          version={version + JSON.stringify(value.sides)}
        />
      )}
      {!value && !error && <p class="hint">Comparing the runs.</p>}
    </>
  );
}

export function ComparisonView({ id, baseline }: { id: string; baseline: string }): JSX.Element {
  const [before, after] = [useRun(baseline), useRun(id)];
  useTitle(`${after.value?.name ?? "Run"} ${shortId(id)} against ${shortId(baseline)} · evalfarm`);
  return (
    <>
      <ErrorNotice message={before.error ?? after.error} />
      {before.value && after.value && <Comparison baseline={before.value} current={after.value} />}
    </>
  );
}
