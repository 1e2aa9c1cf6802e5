import { type Json, LIMITS } from "@evalfarm/util";
import * as z from "zod";

function isJson(value: unknown, levels: number): boolean {
  if (typeof value === "number") return Number.isFinite(value);
  if (value === null || typeof value === "string" || typeof value === "boolean") return true;
  if (typeof value !== "object" || levels === 0) return false;
  return Object.values(value).every((child) => isJson(child, levels - 1));
}

/** Unlike `z.json()`, this bounds the depth and hands the value on untouched. Pure, so that pages bundle no zod. */
export const jsonSchema = /* @__PURE__ */ z.custom<Json>((value) => isJson(value, LIMITS.nesting), {
  error: () =>
    `must be text, a finite number, a boolean, or lists and objects of them at most ${LIMITS.nesting} deep`,
});
