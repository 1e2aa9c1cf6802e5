import { expect, test } from "vitest";
import { hardened } from "./container-spec.ts";
import type { Engine } from "./engine.ts";

test.each([
  ["unconfined", ["no-new-privileges", "seccomp=builtin"]],
  ["builtin", ["no-new-privileges"]],
  ["/etc/docker/own.json", ["no-new-privileges"]],
])("where the engine's seccomp profile is %s, a container is filtered", (profile, options) => {
  const info = { SecurityOptions: [`name=seccomp,profile=${profile}`] } as Engine["info"];
  expect(hardened({ info }, {}).HostConfig?.SecurityOpt).toEqual(options);
});
