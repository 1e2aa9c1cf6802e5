import { expect, test } from "vitest";
import { mountsOf } from "./container-spec.ts";
import { forPodman } from "./podman.ts";

test.for([
  { kind: "bind", source: "/data", target: "/data,U=true" },
  { kind: "bind", source: '/"data', target: "/data" },
  { kind: "hidden_folder", target: "/data/a:rw" },
] as const)("a path cannot add an option to a mount: $source at $target", (placement) => {
  const HostConfig = mountsOf({ layout: [placement], hostsFile: null });
  expect(() => forPodman({ HostConfig })).toThrow(/Podman cannot mount .* Rename it/);
});
