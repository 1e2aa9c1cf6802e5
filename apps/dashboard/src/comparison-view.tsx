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
import type { FarmApi } from "./api.ts";
import { shortId } from "./run-state.tsx";
import type { UserSession } from "./session.ts";
import { useRun } from "./use-run.ts";

interface SideProps {
  api: FarmApi;
  label: string;
  id: string;
  variant: string | undefined;
  onChoose(this: void, variant: string | undefined): void;
}

function Side({ api, label, id, variant, onChoose }: SideProps): JSX.Element {
  const { name = "", variants = [] } = useRun(api, id, false).value ?? {};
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
          options={[["", "matched by name"], ...variants.map((option): [string, string] => [option, option])]}
          onChoose={(option) => onChoose(option || undefined)}
        />
      )}
    </div>
  );
}

export function ComparisonView({
  id,
  baseline,
  session: { api },
}: {
  id: string;
  baseline: string;
  session: UserSession;
}): JSX.Element {
  const { variant, baseline_variant } = useHashParams();
  const sides = { baseline, baseline_variant, variant };
  const here = { run: id, ...sides };
  const key = JSON.stringify(here);
  const { value, error } = useAsync(key, () => api.comparison(id, sides));
  return (
    <>
      <div class="facts">
        <Side
          api={api}
          label="Baseline"
          id={baseline}
          variant={baseline_variant}
          onChoose={(name) => navigate({ ...here, baseline_variant: name })}
        />
        <Side
          api={api}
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
