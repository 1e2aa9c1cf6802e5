import { hash } from "node:crypto";
import { execFile } from "node:child_process";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { dirname, resolve } from "node:path";
import { promisify } from "node:util";
import type { FileEntry } from "@evalfarm/protocol";
import { MIB, UserError, messageOf } from "@evalfarm/util";
import * as z from "zod";
import { PUBLISHED_RELAY_IMAGE } from "../relay/image.ts";
import type { SnapshotContent } from "../sandbox.ts";
import type { Engine } from "./engine.ts";
import { findImage, importImage, pullImage } from "./images.ts";
import { whyForeign } from "./machine.ts";

const OWN_NODE = "usr/local/bin/node";

export interface RelayImage {
  id: string;
  env: string[];
}

/** Imports this process's Node binary and its shared libraries as an image, so that nothing is downloaded. */
async function importOwnNode(engine: Engine): Promise<RelayImage> {
  // A fresh process lists the libraries, since this one has also loaded native addons.
  const listing = ["-p", "JSON.stringify(process.report.getReport().sharedObjects)"];
  const { stdout } = await promisify(execFile)(process.execPath, listing, {
    env: { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
  });
  const libraries = z
    .array(z.string())
    .parse(JSON.parse(stdout))
    .filter((path) => path.startsWith("/") && path !== process.execPath);
  const sources = new Map([
    [OWN_NODE, process.execPath],
    ...libraries.map((path) => [resolve(path).slice(1), path] as const),
  ]);
  const tree = await Promise.all(
    [...sources].map(async ([path, source]): Promise<FileEntry> => {
      const { size, mtimeMs } = await stat(source);
      const stamp = hash("sha256", `${process.version} ${size} ${mtimeMs}`);
      return { kind: "file", path, size, executable: true, hash: stamp };
    }),
  );
  const open: SnapshotContent["open"] = ({ path }) =>
    createReadStream(sources.get(path) ?? path, { highWaterMark: MIB });
  const { id } = await importImage(engine, { tree, open }, "evalfarm-relay");
  const folders = new Set(libraries.map((path) => dirname(resolve(path))));
  return { id, env: [`PATH=/${dirname(OWN_NODE)}`, `LD_LIBRARY_PATH=${[...folders].join(":")}`] };
}

/**
 * An image with Node, for the relay beside a sandbox. The sandbox's own image needs nothing.
 * @param probe starts a relay from it, since only that shows that it works on this engine.
 * @throws UserError
 */
export async function ensureRelayImage(
  engine: Engine,
  probe: (image: RelayImage) => Promise<unknown>,
  signal: AbortSignal,
): Promise<RelayImage> {
  const probed = async (image: RelayImage): Promise<RelayImage> => (await probe(image), image);
  const named = async (name: string): Promise<RelayImage> => {
    const { id } = (await findImage(engine.api, name)) ?? (await pullImage(engine, name, signal));
    return probed({ id, env: [] });
  };
  const chosen = process.env.EVALFARM_RELAY_IMAGE;
  const runsOwnNode = whyForeign(engine.info) === null;
  const candidates = chosen
    ? [() => named(chosen)]
    : [
        ...(runsOwnNode ? [() => importOwnNode(engine).then(probed)] : []),
        () => named(PUBLISHED_RELAY_IMAGE),
      ];
  const causes: string[] = [];
  for (const candidate of candidates) {
    try {
      return await candidate();
    } catch (error) {
      // Throws if the engine is down, which is an infrastructure error and not a problem with the image.
      await engine.api.ping();
      causes.push(messageOf(error).trim());
    }
  }
  throw new UserError(
    `No relay to the model gateway could be started (${causes.join("; ")}). Set EVALFARM_RELAY_IMAGE to an image that has Node on its PATH.`,
  );
}
