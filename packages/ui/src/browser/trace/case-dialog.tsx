import { splitNames } from "@evalfarm/decision/figures";
import type { JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { isUnseen } from "../../unseen.ts";
import type { CaseRow } from "../case-index.ts";
import { Badge } from "../parts/basics.tsx";
import { navigate, useHashParams } from "../router.tsx";
import { SideBySide, type SideBySideProps, withPicks } from "./side-by-side.tsx";

const WHY_CLOSED = {
  held_out:
    "This case is held out: it decides which edits are kept. An edit made by someone who has read it may fit the case and not the task, and the held-out score would no longer show that.",
  sealed:
    "This case is sealed: it is kept for the final verdict. Once an edit is made by someone who has read it, it is no longer a fair test.",
};

interface CaseDialogProps extends SideBySideProps {
  /** The cases that Previous and Next go through. */
  among: readonly CaseRow[];
}

export function CaseDialog({ row, among, ...sides }: CaseDialogProps): JSX.Element {
  const params = useHashParams();
  const dialog = useRef<HTMLDialogElement>(null);
  const [unlocked, setUnlocked] = useState<string>();
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const { id, split } = row;
  const position = among.indexOf(row);
  const open = (other: CaseRow): void => {
    navigate({ ...withPicks(params, []), case: other.id }, "replaceState");
    dialog.current?.scrollTo(0, 0);
  };
  const turn = (text: string, to: CaseRow | undefined): JSX.Element => (
    <button type="button" aria-disabled={!to} onClick={() => to && open(to)}>
      {text}
    </button>
  );
  const unlock = (): void => {
    setUnlocked(id);
    dialog.current?.querySelector("h2")?.focus();
  };
  const onClose = (): void => navigate({ ...withPicks(params, []), case: undefined, in: undefined });
  return (
    <dialog ref={dialog} aria-labelledby="case-title" onClose={onClose}>
      <header>
        <h2 id="case-title" tabIndex={-1}>
          <span class="id">{id}</span> {split && <Badge tone="plain">{splitNames([split])}</Badge>}
        </h2>
        <div class="buttons">
          {turn("Previous case", among[position - 1])}
          {turn("Next case", among[position + 1])}
          <button type="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
        </div>
      </header>
      {isUnseen(split) && unlocked !== id ? (
        <div class="notice warning">
          <p>{WHY_CLOSED[split]}</p>
          <button type="button" onClick={unlock}>
            Open it anyway
          </button>
        </div>
      ) : (
        <SideBySide key={id} row={row} {...sides} />
      )}
    </dialog>
  );
}
