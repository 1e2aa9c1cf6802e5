import { allBut, describeConformance } from "../sandbox/conformance/suites.ts";
import { buildOwnerProgram } from "../sandbox/support/owner.ts";
import { TEST_IMAGE } from "../support/engines.ts";
import { IN_CLUSTER } from "./cluster.ts";

buildOwnerProgram();

// Pods have neither mounts nor the host image.
describeConformance(
  "pods",
  { driver: "kubernetes", image: TEST_IMAGE, env: IN_CLUSTER },
  allBut("mounts", "host image"),
);
