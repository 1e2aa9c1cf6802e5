import type { Split } from "@evalfarm/protocol";
import { splitNames } from "@evalfarm/decision/figures";

/** Whether a report keeps a case's texts closed until its reader asks for them. */
export function isUnseen(split: Split | null): split is "held_out" | "sealed" {
  return split === "held_out" || split === "sealed";
}

/** Stands in place of such a text. */
export function closedNote(split: Split): string {
  return `${splitNames([split])}, closed`;
}
