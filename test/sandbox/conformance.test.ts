import { describe } from "vitest";
import { BLIND_ENGINE, ENGINE, TEST_IMAGE } from "../support/engines.ts";
import { caps } from "./conformance/caps.ts";
import { commands } from "./conformance/commands.ts";
import { environment } from "./conformance/environment.ts";
import { files } from "./conformance/files.ts";
import { gateway } from "./conformance/gateway.ts";
import { hostImage, mounts } from "./conformance/host-files.ts";
import { isolation } from "./conformance/isolation.ts";
import { lifecycle } from "./conformance/lifecycle.ts";
import { openTarget } from "./conformance/target.ts";
import { buildOwnerProgram } from "./support/owner.ts";

buildOwnerProgram();

describe.for([
  { name: "Docker, host image", driver: "docker", image: "host", engine: ENGINE },
  { name: "Docker, named image", driver: "docker", image: TEST_IMAGE, engine: ENGINE },
  { name: "blind Docker, named image", driver: "docker", image: TEST_IMAGE, engine: BLIND_ENGINE },
  { name: "bubblewrap", driver: "bubblewrap", image: "host" },
  { name: "bubblewrap, not root", driver: "bubblewrap", image: "host", nonRoot: true },
] as const)("$name", (settings) => {
  const target = openTarget(settings);

  if (target.engine !== BLIND_ENGINE) describe("mounts", () => mounts(target));
  // The blind engine runs the rest for a named image, under stricter conditions.
  if (target.engine === ENGINE && target.image === TEST_IMAGE) return;
  // These depend on the driver and on the image's shell, and the other targets cover both.
  if (target.engine !== ENGINE) {
    describe("commands", () => commands(target));
    describe("environment", () => environment(target));
  }
  describe("isolation", () => isolation(target));
  describe("caps", () => caps(target));
  describe("files", () => files(target));
  describe("gateway", () => gateway(target));
  describe("life cycle", () => lifecycle(target));
  if (target.image === "host") describe("host image", () => hostImage(target));
});
