import { expect, test } from "vitest";
import { capGapsOf } from "./cap-gaps.ts";
import type { Engine } from "./engine.ts";

const ALL = {
  MemoryLimit: true,
  SwapLimit: true,
  CpuCfsQuota: true,
  PidsLimit: true,
  CgroupDriver: "systemd",
};
const ROOTLESS = { ...ALL, SecurityOptions: ["name=rootless"] };

test.for([
  { engine: "rootless, with every controller", info: ROOTLESS, caps: [], fix: "" },
  {
    engine: "rootless, without cgroups",
    info: { ...ROOTLESS, CgroupDriver: "none" },
    caps: ["memory", "cpus", "pids"],
    fix: "cgroup v2",
  },
  {
    engine: "rootless, not given the CPU",
    info: { ...ROOTLESS, CpuCfsQuota: false },
    caps: ["cpus"],
    fix: "Delegate=cpu",
  },
  {
    engine: "root's, without swap accounting",
    info: { ...ALL, SwapLimit: false },
    caps: ["memory"],
    fix: "swap. Enable",
  },
])("an engine that is $engine lacks $caps", ({ info, caps, fix }) => {
  expect(capGapsOf({ info: info as Engine["info"] })).toEqual(
    caps.map((cap) => ({ cap, detail: expect.stringContaining(fix) })),
  );
});
