import { hash } from "node:crypto";
import { readFile } from "node:fs/promises";
import type { Assets } from "@evalfarm/ui/pages";

/** The hash by which a Content Security Policy allows an inline script or style. */
export function cspHash(text: string): string {
  return hash("sha256", text, "base64");
}

/** Reads a page's bundle, which the build puts beside the CLI's own. */
export async function readAssets(name: "report" | "dashboard"): Promise<Assets> {
  const url = (suffix: string): URL => new URL(`browser/${name}.${suffix}`, import.meta.url);
  const [script, style] = [await readFile(url("js"), "utf8"), await readFile(url("css"), "utf8")];
  return { script, style, scriptHash: cspHash(script), styleHash: cspHash(style) };
}
