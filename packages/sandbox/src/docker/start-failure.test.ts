import { UserError } from "@evalfarm/util";
import { expect, test } from "vitest";
import type { Engine } from "./engine.ts";
import { startFailure } from "./start-failure.ts";

/** As rootless Docker 20.10 answered. */
const REFUSAL = new Error(
  'runc create failed: unable to start container process: error during container init: error mounting "/srv/data" to rootfs at "/d": mount /srv/data:/d (via /proc/self/fd/6), flags: 0x1001: invalid argument: unknown',
);

test("a mount that only a rootless engine refuses is a user error, and any other failure is an infrastructure error", () => {
  const failure = (...SecurityOptions: string[]) =>
    startFailure(REFUSAL, { SecurityOptions } as Engine["info"], true);
  expect(failure("name=rootless")).toBeInstanceOf(UserError);
  expect(failure("name=rootless").message).toMatch(/cannot mount \/srv\/data while.*beneath/);
  expect(failure()).not.toBeInstanceOf(UserError);
  expect(failure().message).toContain(REFUSAL.message);
});
