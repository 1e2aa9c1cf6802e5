import { realpathSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import type { Mount } from "@evalfarm/protocol";
import { codeOf, messageOf, UserError } from "@evalfarm/util";
import type { Placement } from "../driver.ts";
import { isBeneath, isWithin } from "../paths.ts";

interface Mask {
  path: string;
  kind: "hidden_folder" | "hidden_file";
}

/** Places the host's folders, and covers each mask wherever one of them would show it. */
export function placeBinds(
  imageBinds: readonly Mount[],
  mounts: readonly Mount[],
  masks: readonly string[],
): Placement[] {
  if (imageBinds.length + mounts.length === 0) return [];
  const binds = [...imageBinds, ...mounts.map(resolveMount)];
  const existing = masks.map(resolveMask).filter((mask) => mask !== null);

  let placed: Placement[] = [];
  // A later bind at the same target takes its place, so a mount wins over the image.
  const byTarget = new Map(binds.map((bind) => [bind.target, bind]));
  for (const { source, target } of [...byTarget.values()].sort((a, b) => a.target.length - b.target.length)) {
    const parent = placed.findLast((placement) => isBeneath(target, placement.target));
    if (parent?.kind === "bind" && join(parent.source, relative(parent.target, target)) === source) continue;

    const inside = existing.filter((mask) => isWithin(mask.path, source));
    const outermost = inside.filter((mask) => !inside.some((other) => isBeneath(mask.path, other.path)));
    const hidden = outermost.map(({ kind, path }) => ({
      kind,
      target: join(target, relative(source, path)),
    }));
    // The bind covers whatever was hidden at its target.
    placed = placed.filter((placement) => !isWithin(placement.target, target));
    placed.push({ kind: "bind", source, target }, ...hidden);
  }
  return [...new Map(placed.map((placement) => [placement.target, placement])).values()];
}

function resolveMount({ source, target }: Mount): Mount {
  try {
    return { source: realpathSync.native(source), target };
  } catch (error) {
    throw new UserError(`Cannot mount ${source} (${messageOf(error)}). Correct its path in \`mounts\`.`);
  }
}

function resolveMask(mask: string): Mask | null {
  try {
    const path = realpathSync.native(mask);
    return { path, kind: statSync(path).isDirectory() ? "hidden_folder" : "hidden_file" };
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return null;
    throw error;
  }
}
