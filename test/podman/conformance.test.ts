import { describe } from "vitest";
import { caps } from "../sandbox/conformance/caps.ts";
import { commands } from "../sandbox/conformance/commands.ts";
import { environment } from "../sandbox/conformance/environment.ts";
import { files } from "../sandbox/conformance/files.ts";
import { gateway } from "../sandbox/conformance/gateway.ts";
import { hostImage, mounts } from "../sandbox/conformance/host-files.ts";
import { isolation } from "../sandbox/conformance/isolation.ts";
import { lifecycle } from "../sandbox/conformance/lifecycle.ts";
import { openTarget } from "../sandbox/conformance/target.ts";
import { buildOwnerProgram } from "../sandbox/support/owner.ts";
import { podmanEngine, TEST_IMAGE } from "../support/engines.ts";

buildOwnerProgram();

describe("Podman, named image", () => {
  const target = openTarget({ driver: "docker", image: TEST_IMAGE, engine: podmanEngine() });
  describe("mounts", () => mounts(target));
  describe("commands", () => commands(target));
  describe("environment", () => environment(target));
  describe("isolation", () => isolation(target));
  describe("caps", () => caps(target));
  describe("files", () => files(target));
  describe("gateway", () => gateway(target));
  describe("life cycle", () => lifecycle(target));
});

describe("Podman, host image", () => {
  const target = openTarget({ driver: "docker", image: "host", engine: podmanEngine() });
  describe("isolation", () => isolation(target));
  describe("host image", () => hostImage(target));
});
