import {
  Select,
  ErrorNotice,
  Link,
  ReportView,
  navigate,
  useAsync,
  useHashParams,
} from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { shortId } from "./run-state.tsx";
import { useRun } from "./use-run.ts";
import { useSession } from "./session.ts";

interface SideProps {
  label: string;
  id: string;
  variant: string | undefined;
  onChoose(this: void, variant: string): void;
}

function Side({ label, id, variant, onChoose }: SideProps): JSX.Element {
  const { name = "", variants = [] } = useRun(id, false).value ?? {};
  return (
    <div>
      {label}:{" "}
      <Link to={{ run: id }} class="id">
        {shortId(id)}
      </Link>{" "}
      <span class="hint">{name}</span>
      {variants.length > 1 && (
        <Select
          label={`${label} variant`}
          value={variant ?? ""}
          none="matched by name"
          options={variants}
          onChoose={onChoose}
        />
      )}
    </div>
  );
}

export function ComparisonView({ id, baseline }: { id: string; baseline: string }): JSX.Element {
  const { api } = useSession();
  const { variant, baseline_variant } = useHashParams();
  const sides = { baseline, baseline_variant, variant };
  const here = { run: id, ...sides };
  const key = JSON.stringify(here);
  const { value, error } = useAsync(key, () => api.comparison(id, sides));
  return (
    <>
      <div class="facts">
        <Side
          label="Baseline"
          id={baseline}
          variant={baseline_variant}
          onChoose={(name) => navigate({ ...here, baseline_variant: name })}
        />
        <Side
          label="Current"
          id={id}
          variant={variant}
          onChoose={(name) => navigate({ ...here, variant: name })}
        />
        <Link to={{ run: baseline, variant: baseline_variant, baseline: id, baseline_variant: variant }}>
          Swap them
        </Link>
      </div>
      <ErrorNotice message={error} />
      {value && <ReportView key={key} page={value.page} source={api.sourceOf(value.sides)} />}
      {!value && !error && <p class="hint">Comparing the runs.</p>}
    </>
  );
}
