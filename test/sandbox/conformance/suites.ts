import { describe } from "vitest";
import { caps } from "./caps.ts";
import { commands } from "./commands.ts";
import { environment } from "./environment.ts";
import { files } from "./files.ts";
import { gateway } from "./gateway.ts";
import { hostImage, mounts } from "./host-files.ts";
import { isolation } from "./isolation.ts";
import { lifecycle } from "./lifecycle.ts";
import { openTarget } from "./target.ts";

const SUITES = {
  mounts,
  commands,
  environment,
  isolation,
  caps,
  files,
  gateway,
  "life cycle": lifecycle,
  "host image": hostImage,
};
type Suite = keyof typeof SUITES;

export function allBut(...skipped: Suite[]) {
  return (Object.keys(SUITES) as Suite[]).filter((suite) => !skipped.includes(suite));
}

export function describeConformance(
  name: string,
  settings: Parameters<typeof openTarget>[0],
  suites: readonly Suite[] = allBut(),
) {
  describe(name, () => {
    const target = openTarget(settings);
    for (const suite of suites) describe(suite, () => SUITES[suite](target));
  });
}
