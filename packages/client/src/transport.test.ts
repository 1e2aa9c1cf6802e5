import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { FarmClient } from "./farm-client.ts";

test("a proxy's own 413 is named as that", async () => {
  const proxy = createServer((_, response) => response.writeHead(413).end("<h1>Too large</h1>"));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const address = `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`;
  const client = new FarmClient({ address, token: "t", patienceMs: 0 });
  onTestFinished(async () => {
    await client.close();
    proxy.close();
  });
  await expect(client.upload("p", "0".repeat(64), () => Buffer.from("x"))).rejects.toMatchObject({
    status: 413,
    message: expect.stringMatching(/proxy .* too large/),
  });
});
