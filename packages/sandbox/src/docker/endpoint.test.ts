import { expect, test } from "vitest";
import { defaultAddress } from "./endpoint.ts";

const [DOCKER, USER, ROOT] = [
  "/var/run/docker.sock",
  "/run/me/podman/podman.sock",
  "/run/podman/podman.sock",
];

test.for([
  { sockets: [ROOT, USER, DOCKER], chosen: DOCKER },
  { sockets: [ROOT, USER], chosen: USER },
  { sockets: [ROOT], chosen: ROOT },
  { sockets: [], chosen: DOCKER },
])("of the sockets $sockets, the default is $chosen", ({ sockets, chosen }) => {
  const exists = (path: string) => sockets.includes(path);
  expect(defaultAddress({ XDG_RUNTIME_DIR: "/run/me" }, exists)).toBe(`unix://${chosen}`);
});
