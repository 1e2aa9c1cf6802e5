import { BUILT_IMAGES, type ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";

const DIGEST = /sha256:[0-9a-f]{64}$/;

export function noHostImage(): UserError {
  return new UserError('Pods have no `host` image. Name one, as in image = "python:3.12-slim".');
}

function repositoryOf(name: string): string {
  return name.replace(/@.*/, "").replace(/:[^/]*$/, "");
}

/** @param imageId what a node reports for a container of that name: a reference by digest, if it came from a registry. */
export function pinOf(name: string, imageId: string): ImagePin {
  const id = DIGEST.exec(name)?.[0] ?? DIGEST.exec(imageId)?.[0];
  if (id === undefined) throw new Error(`The node reported no id for the image ${name}`);
  // Only in the repository that was named, since that is what the operator's policy allowed.
  const digest = `${repositoryOf(name)}@${id}`;
  const isInRegistry = name.endsWith(id) || `/${imageId}`.endsWith(`/${digest}`);
  return { kind: "named", name, id, ...(isInRegistry && { digest }) };
}

/** What a pod's spec calls a pinned image. */
export function referenceOf(pin: ImagePin): string {
  if (pin.kind === "host") throw noHostImage();
  if (pin.name.startsWith(`${BUILT_IMAGES}:`)) {
    throw new UserError("Pods cannot run an image that evalfarm built. Push one to a registry, and name it.");
  }
  return pin.digest ?? pin.name;
}

/** An image that was loaded onto the nodes has no digest to ask for, so it is checked once its container exists. */
export function requirePinned(pin: ImagePin, imageId: string): void {
  if (pin.kind === "host" || pin.digest !== undefined || imageId.endsWith(pin.id)) return;
  throw new UserError(
    `The run is pinned to ${pin.id}, and on this node ${pin.name} is another image. Push it to a registry, and start a new run.`,
  );
}
