import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { ASK, DIME_PRICES, KEY, mockProvider, withProvider } from "../support/provider.ts";
import { obedientAgent, rewardIf, statusesOf, sweepTasks, taskToml, tasksFolder } from "../support/tasks.ts";

const fetching = (url: string) =>
  `no_proxy= NO_PROXY= python3 -c 'import urllib.request as u; u.urlopen("${url}")'`;
const asking = (times: number) => `python3 /evalfarm/agent/ask.py ${times}`;

test("the agent and the verifier each get their own network, and only the agent's calls are limited", async () => {
  const server = createServer((_, response) => response.end()).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close());
  const host = `localhost:${(server.address() as AddressInfo).port}`;
  const fetch = fetching(`http://${host}/`);
  const only = (party: string) =>
    taskToml(
      `[${party}]\nnetwork_mode = "allowlist"\nallowed_hosts = ["${host}"]`,
      'network_mode = "no-network"',
    );
  const folder = tasksFolder(
    {
      "agent-only": {
        "task.toml": only("agent"),
        "instruction.md": `${fetch} && touch done`,
        "tests/test.sh": rewardIf(`[ -e done ] && ! ${fetch}`),
      },
      "verifier-only": {
        "task.toml": only("verifier"),
        "instruction.md": `${fetch} || touch done`,
        "tests/test.sh": rewardIf(`[ -e done ] && ${fetch}`),
      },
      "cut-off": {
        "instruction.md": fetching("http://tools.test/"),
        "tests/test.sh": rewardIf(fetching("http://tools.test/")),
      },
      metered: {
        "instruction.md": `env; ${asking(2)} && touch done`,
        "tests/test.sh": rewardIf(`[ -e done ] && ${asking(3)}`),
      },
      looping: { "instruction.md": `touch done; ${asking(100)}; sleep 300` },
    },
    {
      ...obedientAgent('[limits]\ncalls = 2\n[sandbox]\nupstreams = ["anthropic"]'),
      "agent/ask.py": `${ASK}for _ in range(int(sys.argv[1])): ask("hello")\n`,
      "operator.toml": `[sandbox]\nhosts = ["${host}"]\n${DIME_PRICES}`,
    },
  );
  const provider = await mockProvider();
  const { attempts, stdout, stderr, output } = await sweepTasks(
    folder,
    null,
    [],
    withProvider(folder, provider),
  );

  expect(statusesOf(attempts)).toEqual({
    "agent-only": "passed",
    "verifier-only": "passed",
    "cut-off": "error",
    metered: "passed",
    looping: "over_limit",
  });
  expect(attempts["cut-off"].message).toMatch(/could not fetch from tools.test.*hosts in \[sandbox\]/);
  expect(stdout + stderr).toContain("An agent was refused a host");
  expect(attempts["metered"].cost_usd).toBeCloseTo(0.2);
  const parts = folder.rows(`${output}/calls.jsonl`).map(({ part }) => String(part));
  expect(parts.sort()).toEqual([...Array(4).fill("app"), ...Array(3).fill("graders")]);
  expect(provider.billed).toHaveLength(7);
  expect(attempts["metered"].output).toContain("ANTHROPIC_API_KEY=");
  expect(attempts["metered"].output).not.toContain(KEY);
});
