import { GIB, KIB, MIB } from "./limits.ts";

export function percent(share: number): string {
  return `${(share * 100).toFixed(1)}%`;
}

/** A difference of two shares, in percentage points. */
export function points(delta: number): string {
  return `${delta < 0 ? "-" : "+"}${Math.abs(delta * 100).toFixed(1)} pp`;
}

/** As in "12,000", whatever the machine's locale. */
export function formatCount(count: number): string {
  return count.toLocaleString("en-US");
}

export function pluralize(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function pValue(p: number): string {
  return p < 0.001 ? "p < 0.001" : `p = ${p.toFixed(3)}`;
}

/** Formats a cost precisely enough to tell a fraction of a cent from zero. */
export function dollars(amount: number | null): string {
  if (amount === null) return "unknown";
  const decimals = amount > 0 && amount < 0.0001 ? 6 : amount < 100 ? 4 : 2;
  // A half always rounds up, on whichever side of it the order of a sum has left the amount.
  return `$${(amount * (1 + 1e-12)).toFixed(decimals)}`;
}

export function duration(seconds: number): string {
  const whole = Math.ceil(seconds);
  if (whole < 60) return `${whole}s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60 ? `${minutes}m ${whole % 60}s` : `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
}

export function formatBytes(bytes: number): string {
  for (const [unit, size] of Object.entries({ GiB: GIB, MiB: MIB, KiB: KIB })) {
    if (bytes >= size && bytes % size === 0) return `${bytes / size} ${unit}`;
  }
  return `${formatCount(bytes)} bytes`;
}

/** Names the first few of many, for a message. */
export function listSome(names: readonly string[], max = 10): string {
  const shown = names.slice(0, max).join(", ");
  return names.length > max ? `${shown} and ${names.length - max} more` : shown;
}
