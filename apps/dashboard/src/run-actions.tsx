import type { WatchedRun } from "@evalfarm/protocol";
import { messageOf } from "@evalfarm/util";
import { ErrorNotice } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { shortId } from "./run-state.tsx";
import { useSession } from "./session.ts";

/** Cancel and Resume, shown only to users who may use them. The API enforces that. */
export function RunActions({ run }: { run: WatchedRun }): JSX.Element | null {
  const { api, identity } = useSession();
  const [budget, setBudget] = useState("");
  const [{ isBusy, error }, setState] = useState<{ isBusy: boolean; error?: string }>({ isBusy: false });
  const isAllowed = identity.role === "admin" || (identity.role === "member" && identity.name === run.user);
  if (!isAllowed || run.status === "complete") return null;
  const isRunning = run.status === "running";
  const submit = (event: Event): void => {
    event.preventDefault();
    if (isBusy) return;
    setState({ isBusy: true });
    (isRunning ? api.cancel(run.id) : api.resume(run.id, budget === "" ? null : Number(budget))).then(
      () => setState({ isBusy: false }),
      (failure: unknown) => setState({ isBusy: false, error: messageOf(failure) }),
    );
  };
  const action = isRunning ? "Cancel" : "Resume";
  return (
    <form class="buttons" onSubmit={submit}>
      {!isRunning && run.budget_usd !== null && (
        <label class="field budget">
          Budget in $
          <input
            type="number"
            min="0.000001"
            step="any"
            placeholder={String(run.budget_usd)}
            value={budget}
            onInput={(event) => setBudget(event.currentTarget.value)}
          />
        </label>
      )}
      <button type="submit" aria-disabled={isBusy} aria-label={`${action} ${shortId(run.id)}`}>
        {action}
      </button>
      <ErrorNotice message={error} />
    </form>
  );
}
