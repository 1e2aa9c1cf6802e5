import type { Split } from "@evalfarm/protocol";
import { splitNames } from "@evalfarm/decision/figures";

/** Whether a report hides the texts of this split's cases until the reader asks for them. */
export function isUnseen(split: Split | null): split is "held_out" | "sealed" {
  return split === "held_out" || split === "sealed";
}

/** The placeholder for a hidden text. */
export function closedNote(split: Split): string {
  return `${splitNames([split])}, closed`;
}
