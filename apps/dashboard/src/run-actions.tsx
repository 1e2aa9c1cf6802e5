import type { WatchedRun } from "@evalfarm/protocol";
import { dollars, messageOf } from "@evalfarm/util";
import { ErrorNotice } from "@evalfarm/ui/browser";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { shortId } from "./run-facts.tsx";
import { IS_LOCAL, useSession } from "./session.ts";

type Action = "Cancel" | "Resume";

/** As in the ledger, which admits no call within this of the budget. */
const ROUNDING_USD = 1e-9;

interface ConfirmationProps {
  run: WatchedRun;
  /** As it was when the dialog opened, whatever the run has done since. */
  action: Action;
  onClose(this: void): void;
}

function Confirmation({ run, action, onClose }: ConfirmationProps): JSX.Element {
  const { api } = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const [budget, setBudget] = useState(String(run.budget_usd));
  const [{ isBusy, error }, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  const hasBudget = action === "Resume" && run.budget_usd !== null;
  const spent = run.spent_usd ?? 0;
  const submit = (event: Event): void => {
    event.preventDefault();
    if (isBusy) return;
    if (hasBudget && Number(budget) <= spent + ROUNDING_USD) {
      return setState({ error: `The run has already spent ${dollars(spent)}. Give a higher budget.` });
    }
    setState({ isBusy: true });
    (action === "Cancel" ? api.cancel(run.id) : api.resume(run.id, hasBudget ? Number(budget) : null)).then(
      () => dialog.current?.close(),
      (failure: unknown) => setState({ error: messageOf(failure) }),
    );
  };
  const question = `${action} ${run.name} ${shortId(run.id)}?`;
  return (
    <dialog ref={dialog} class="confirm" aria-label={question} onClose={onClose}>
      <form onSubmit={submit}>
        <h2>{question}</h2>
        <p>
          {action === "Cancel"
            ? "Its sandboxes are killed. Its results so far are kept, and it can be resumed."
            : "It runs only what is missing or ended in error."}
        </p>
        {hasBudget && (
          <label class="field">
            Budget in $, with the {dollars(spent)} already spent
            <input
              type="number"
              required
              step="any"
              value={budget}
              onInput={(event) => setBudget(event.currentTarget.value)}
            />
          </label>
        )}
        <ErrorNotice message={error} />
        <div class="controls">
          <button type="button" onClick={() => dialog.current?.close()}>
            {action === "Cancel" ? "Keep it running" : "Not now"}
          </button>
          {/* The second click of a double click on the button that opened this may land here. */}
          <button
            type="submit"
            class="primary"
            aria-disabled={isBusy}
            onClick={(event) => event.detail > 1 && event.preventDefault()}
          >
            {action} the run
          </button>
        </div>
      </form>
    </dialog>
  );
}

/** Cancel and Resume, shown only to users who may use them. The API enforces that. */
export function RunActions({ run }: { run: WatchedRun }): JSX.Element | null {
  const { identity } = useSession();
  const [asked, setAsked] = useState<Action>();
  const isAllowed = identity.role === "admin" || (identity.role === "member" && identity.name === run.user);
  if (IS_LOCAL || !isAllowed || run.status === "complete") return null;
  const action = run.status === "running" ? "Cancel" : "Resume";
  return (
    <>
      <button type="button" aria-label={`${action} ${shortId(run.id)}`} onClick={() => setAsked(action)}>
        {action}
      </button>
      {asked && <Confirmation run={run} action={asked} onClose={() => setAsked(undefined)} />}
    </>
  );
}
