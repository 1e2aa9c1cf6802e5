import type { TreeEntry } from "@evalfarm/protocol";
import { messageOf, UserError } from "@evalfarm/util";
import type { InitProcess } from "../driver.ts";
import { findHostImage, type HostImage } from "../host/host-image.ts";
import { runOneCommand } from "../launcher/session.ts";
import { probeRequest } from "../probe-request.ts";
import { contentOf } from "../memory-snapshot.ts";
import { SYSTEM_FILES } from "../system.ts";
import type { Engine } from "./engine.ts";
import { type Image, importImage } from "./images.ts";
import { whyForeign } from "./machine.ts";

/** The host image on Docker: a nearly empty image into which the host's folders are bind-mounted. */
export interface EngineHost extends HostImage {
  image: Image;
}

function unavailable(reason: string): UserError {
  return new UserError(
    `image = "host" needs an engine that sees this Linux machine's programs, and this one does not (${reason}). ` +
      'Name an image, such as image = "python:3.12-slim", or use --driver bubblewrap. ' +
      "If permission was denied, let other users read that folder (chmod -R o+rX).",
  );
}

/** Python's `-c` proves that its standard library can be read too. */
const PRINT_VERSIONS = `{ [ -z "$1" ] || "$1" -I -c 'import os, sys; print(sys.version.split()[0])'; } &&
{ [ -z "$2" ] || "$2" --version; }`;

/** Runs the interpreters once in a container, since only that shows what the engine sees. */
export async function prepareHost(
  engine: Engine,
  launch: (host: EngineHost, init: InitProcess, signal: AbortSignal) => Promise<void>,
  signal: AbortSignal,
): Promise<EngineHost> {
  const foreign = whyForeign(engine.info);
  if (foreign) throw unavailable(foreign);
  const found = await findHostImage();
  const files = contentOf(SYSTEM_FILES);
  const links = [...found.links].map(([path, target]): TreeEntry => ({
    kind: "link",
    path: path.slice(1),
    target,
  }));
  const image = await importImage(engine, { ...files, tree: [...files.tree, ...links] });
  const host = { ...found, image: { ...image, env: found.env } };

  const { python, node } = host.pin;
  const command = ["/bin/sh", "-c", PRINT_VERSIONS, "sh", python?.path ?? "", node?.path ?? ""];
  const probe = runOneCommand((init) => launch(host, init, signal), probeRequest(host.pin, command), signal);
  const result = await probe.catch(async (error: unknown) => {
    // Throws if the engine is down, which is an infrastructure error and not a problem with the image.
    await engine.api.ping();
    throw unavailable(messageOf(error).trim());
  });
  const expected = `${python ? `${python.version}\n` : ""}${node ? `v${node.version}\n` : ""}`;
  if (result.exitCode === 0 && result.stdout.toString() === expected) return host;
  throw unavailable(result.stderr.toString().trim() || "its interpreters have other versions");
}
