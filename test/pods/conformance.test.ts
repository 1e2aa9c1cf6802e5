import { describe } from "vitest";
import { caps } from "../sandbox/conformance/caps.ts";
import { commands } from "../sandbox/conformance/commands.ts";
import { environment } from "../sandbox/conformance/environment.ts";
import { files } from "../sandbox/conformance/files.ts";
import { gateway } from "../sandbox/conformance/gateway.ts";
import { isolation } from "../sandbox/conformance/isolation.ts";
import { lifecycle } from "../sandbox/conformance/lifecycle.ts";
import { openTarget } from "../sandbox/conformance/target.ts";
import { buildOwnerProgram } from "../sandbox/support/owner.ts";
import { TEST_IMAGE } from "../support/engines.ts";
import { IN_CLUSTER } from "./cluster.ts";

buildOwnerProgram();
const target = openTarget({ driver: "kubernetes", image: TEST_IMAGE, env: IN_CLUSTER });

// Pods have neither mounts nor the host image.
describe("commands", () => commands(target));
describe("environment", () => environment(target));
describe("isolation", () => isolation(target));
describe("caps", () => caps(target));
describe("files", () => files(target));
describe("gateway", () => gateway(target));
describe("life cycle", () => lifecycle(target));
