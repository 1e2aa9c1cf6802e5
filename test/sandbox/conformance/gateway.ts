import { GATEWAY_PORT } from "@evalfarm/protocol";
import { expect, test } from "vitest";
import { TEST_IMAGE } from "../../support/engines.ts";
import { until } from "../../support/until.ts";
import { ASK_GATEWAY, python, sh } from "../support/job.ts";
import { openOwner } from "../support/owner.ts";
import { docker, relaysOf, resourcesOf } from "../support/traces.ts";
import type { Target } from "./target.ts";

const CONNECT = `import socket\nconnect = lambda host="127.0.0.1": socket.create_connection((host, ${GATEWAY_PORT}))\n`;

export function gateway(target: Target) {
  test("carries every byte, over many connections at once", async () => {
    const code = `${CONNECT}import os, threading
def echo(same):
    data, link = b"x" + os.urandom(500_000), connect("localhost")
    threading.Thread(target=link.sendall, args=[data]).start()
    same.append(link.makefile("rb").read(len(data)) == data)
same = []
threads = [threading.Thread(target=echo, args=[same]) for _ in range(16)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(same.count(True))`;
    expect(await target.owner.output(python(code, { gateway: true }))).toBe("16\n");
  });

  test("adds one listening port, and no interface, descriptor, process or privilege", async () => {
    const code = `import os, socket
print([name for _, name in socket.if_nameindex()], os.getuid(), sorted(os.listdir("/proc/self/fd")), sorted(os.environ))
print([line for line in open("/proc/self/status") if line.startswith(("CapEff", "NoNewPrivs"))])
print(sum(name.isdigit() for name in os.listdir("/proc")))
print([line.split()[1] for line in list(open("/proc/net/tcp"))[1:]])`;
    const [plain, linked] = [
      await target.owner.output(python(code)),
      await target.owner.output(python(code, { gateway: true })),
    ];
    const interfaces = target.driver === "kubernetes" ? "'lo', 'eth0'" : "'lo'";
    expect(plain).toMatch(new RegExp(`^\\[${interfaces}\\] 65534 .*\n\\[\\]\n$`, "s"));
    expect(linked).toBe(
      plain.replace(/\[\]\n$/, `['0100007F:${GATEWAY_PORT.toString(16).toUpperCase()}']\n`),
    );
  });

  test("a wait on it counts against neither the timeout nor the duration", async () => {
    const ask = `${CONNECT}link = connect()\nlink.send(b"wait 6000")\nprint(link.recv(99).decode(), flush=True)\n`;
    const [patient, idle] = await Promise.all(
      [ask, `${ask}import time\ntime.sleep(60)`].map((code) =>
        target.owner.run(python(code, { gateway: true, timeoutMs: 4000 })),
      ),
    );
    expect(patient).toMatchObject({ ending: "exited", stdout: "wait 6000\n" });
    expect(patient!.durationMs).toBeLessThan(4000);
    expect(idle).toMatchObject({ ending: "timed_out", stdout: "wait 6000\n" });
  });
}

/** For the Docker driver, whose sandboxes all use one relay. */
export function sharedRelay(engine: string) {
  test("one relay keeps sandboxes' calls apart, and is replaced when it dies", async () => {
    const owner = await openOwner("docker", TEST_IMAGE, { env: { DOCKER_HOST: engine } });
    const [first, second] = [
      await owner.start({ gateway: "first" }),
      await owner.start({ gateway: "second" }),
    ];
    const ask = python(ASK_GATEWAY);
    expect([await first.output(ask), await second.output(ask)]).toEqual(["first\n", "second\n"]);
    const relays = relaysOf(owner, engine);
    expect(relays).toHaveLength(1);

    const { stdout, stderr } = await first.exec(
      sh("ls /evalfarm/gateway/sandboxes; mkdir /evalfarm/gateway/new"),
    );
    expect([stdout, stderr]).toEqual(["", expect.stringMatching(/Permission denied.*Read-only/s)]);
    // No socket is left through which a command could reach the relay itself.
    const sockets = docker(engine, [
      "exec",
      ...relays,
      "node",
      "-p",
      'fs.readFileSync("/proc/net/unix", "utf8")',
    ]);
    expect(sockets).toMatch(/^Num /);
    expect(sockets).not.toContain("/socket");

    await first.stop();
    expect(await second.output(ask)).toBe("second\n");
    docker(engine, ["kill", ...relays]);
    await until(() => expect(second.exec(ask)).rejects.toThrow("relay to the model gateway was lost"));
    expect(await owner.output({ ...ask, gateway: "third" })).toBe("third\n");
    await owner.stop();
    expect(resourcesOf(owner, engine)).toEqual([]);
  });
}
