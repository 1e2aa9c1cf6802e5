import { BLIND_ENGINE, ENGINE, TEST_IMAGE } from "../support/engines.ts";
import { allBut, describeConformance } from "./conformance/suites.ts";
import { buildOwnerProgram } from "./support/owner.ts";

buildOwnerProgram();

// Commands and environments depend on the driver and on the image's shell, and the other targets cover both.
describeConformance(
  "Docker, host image",
  { driver: "docker", image: "host", engine: ENGINE },
  allBut("commands", "environment"),
);
// The blind engine runs the rest for a named image, under stricter conditions.
describeConformance("Docker, named image", { driver: "docker", image: TEST_IMAGE, engine: ENGINE }, [
  "mounts",
]);
describeConformance(
  "blind Docker, named image",
  { driver: "docker", image: TEST_IMAGE, engine: BLIND_ENGINE },
  allBut("mounts", "host image"),
);
describeConformance("bubblewrap", { driver: "bubblewrap", image: "host" });
describeConformance("bubblewrap, not root", { driver: "bubblewrap", image: "host", nonRoot: true });
