import fc from "fast-check";
import { expect, test } from "vitest";
import { parseHierarchies } from "./hierarchies.ts";

test("finds version 1 controllers, mounted together or from a container's own cgroup", () => {
  const memberships =
    "5:cpuset:/\n4:memory:/docker/abc/app\n3:cpu,cpuacct:/\n2:pids:/elsewhere\n1:name=systemd:/\n";
  const mountinfo = `30 29 0:1 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset
31 29 0:2 /docker/abc /sys/fs/cgroup/memory rw master:1 - cgroup cgroup rw,memory
32 29 0:3 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct
33 29 0:4 /docker/abc /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids
`;
  expect(parseHierarchies(memberships, mountinfo)).toEqual([
    { version: 1, controllers: ["memory"], folder: "/sys/fs/cgroup/memory/app" },
    { version: 1, controllers: ["cpu"], folder: "/sys/fs/cgroup/cpu,cpuacct" },
  ]);
});

test("finds the one hierarchy of version 2", () => {
  const mountinfo = "30 29 0:1 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";
  expect(parseHierarchies("0::/user.slice/run-1.scope\n", mountinfo)).toEqual([
    { version: 2, controllers: ["memory", "cpu", "pids"], folder: "/sys/fs/cgroup/user.slice/run-1.scope" },
  ]);
});

test("finds a cgroup whatever characters its name and its mount point have", () => {
  const name = fc.string({ unit: fc.constantFrom("a", " ", "-", ":", "\\", "\\x2d"), minLength: 1 });
  // As the kernel writes mountinfo. It leaves /proc/self/cgroup as it is.
  const escaped = (path: string) => path.replaceAll("\\", "\\134").replaceAll(" ", "\\040");
  const property = fc.property(name, name, name, (root, point, own) => {
    const mountinfo = `30 29 0:1 /${escaped(root)} /${escaped(point)} rw - cgroup2 cgroup2 rw\n`;
    expect(parseHierarchies(`0::/${root}/${own}\n`, mountinfo)).toMatchObject([
      { folder: `/${point}/${own}` },
    ]);
  });
  fc.assert(property, { seed: 1 });
});
