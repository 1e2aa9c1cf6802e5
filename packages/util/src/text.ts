/** By code unit, so that no locale can change a result. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
/** Cuts between characters: half of an emoji cannot be written as UTF-8, and so breaks whoever passes it on. */
export function truncate(text: string, maxLength: number, mark = "…"): string {
  return text.length > maxLength
    ? `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, "")}${mark}`
    : text;
}
