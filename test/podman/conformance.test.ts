import { allBut, describeConformance } from "../sandbox/conformance/suites.ts";
import { buildOwnerProgram } from "../sandbox/support/owner.ts";
import { podmanEngine, TEST_IMAGE } from "../support/engines.ts";

buildOwnerProgram();

const podman = { driver: "docker", engine: podmanEngine() } as const;
describeConformance("Podman, named image", { ...podman, image: TEST_IMAGE }, allBut("host image"));
describeConformance("Podman, host image", { ...podman, image: "host" }, ["isolation", "host image"]);
