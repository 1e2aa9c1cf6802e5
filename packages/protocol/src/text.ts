/** By code unit, so that no locale can change a result. */
export function compareText(a: string, b: string): number {
  return Number(a > b) - Number(a < b);
}
