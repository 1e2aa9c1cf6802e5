import { readFile } from "node:fs/promises";
import type { Assets } from "@evalfarm/ui/pages";
import { cspHash } from "../csp.ts";

/** The build puts them beside the command. */
export async function readAssets(name: "report" | "dashboard"): Promise<Assets> {
  const read = (suffix: string): Promise<string> =>
    readFile(new URL(`browser/${name}.${suffix}`, import.meta.url), "utf8");
  return {
    script: await read("js"),
    style: await read("css"),
    digest: cspHash,
  };
}
