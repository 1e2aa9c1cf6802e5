/** Settings that ask for no reasoning, or next to none. They are recorded as null. */
const NO_REASONING = new Set(["", "0", "none", "minimal"]);

/** The first of a model's effort and token budget settings that is set, as text. */
export function reasoningOf(...settings: unknown[]): string | null {
  const setting = settings.find((value) => typeof value === "string" || typeof value === "number");
  return setting === undefined || NO_REASONING.has(String(setting).toLowerCase()) ? null : String(setting);
}
