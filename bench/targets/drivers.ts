import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { startMock } from "../prompts/mock.ts";
import {
  AT_A_TIME,
  bubblewrapLoopRate,
  dockerApiLoopRate,
  dockerLoopRate,
  promptfooRate,
} from "./baselines.ts";
import { type Figure, medians, secondsOf } from "./figure.ts";
import { type Eval, newFolder, run, sweep } from "./sweep.ts";

const IMAGE = "evalfarm-test:latest";
const FIRST_START = "bubblewrap with no code cache yet";
const OUTPUT_LIMIT = 10_000;
const ATTEMPTS = { dockerLoop: 200, docker: 400, longDocker: 2000, bubblewrap: 3000 };

function flagsFor(driver: string): string[] {
  return ["--driver", driver, "--concurrency", String(AT_A_TIME)];
}

export async function throughputFigures(): Promise<Figure[]> {
  const rate = async (driver: string, spec: Eval): Promise<number> =>
    (await sweep(spec, flagsFor(driver))).perSecond;
  const { apiLoop, docker, dockerLoop, longDocker, bubblewrapLoop, bubblewrap, promptfoo } = await medians({
    apiLoop: () => dockerApiLoopRate(ATTEMPTS.dockerLoop, IMAGE),
    docker: () => rate("docker", { cases: ATTEMPTS.docker, image: IMAGE }),
    dockerLoop: () => dockerLoopRate(ATTEMPTS.dockerLoop, IMAGE),
    longDocker: () => rate("docker", { cases: ATTEMPTS.longDocker, image: IMAGE }),
    bubblewrapLoop: () => bubblewrapLoopRate(ATTEMPTS.bubblewrap),
    bubblewrap: () => rate("bubblewrap", { cases: ATTEMPTS.bubblewrap }),
    promptfoo: () => promptfooRate(ATTEMPTS.bubblewrap),
  });
  const rows = [
    ["Docker driver against a `docker run` loop, 400 attempts", docker, dockerLoop, 2],
    ["the same for 2,000, where start-up counts for less", longDocker, dockerLoop, 2],
    ["a bare loop of API calls against that loop", apiLoop, dockerLoop, null],
    ["bubblewrap driver against that loop", bubblewrap, dockerLoop, 20],
    ["bubblewrap driver against promptfoo's `exec`", bubblewrap, promptfoo, 1],
    ["bubblewrap driver against a bare `bwrap` loop", bubblewrap, bubblewrapLoop, 0.5],
  ] as const;
  return rows.map(([measure, ours, baseline, least]) => ({
    measure,
    unit: "/s",
    ours,
    baseline,
    target: least === null ? null : { least },
  }));
}

export async function relayFigures(): Promise<Figure[]> {
  const provider = await startMock(0);
  const env = { OPENAI_API_KEY: "unused", OPENAI_BASE_URL: provider.url };
  const figures: Figure[] = [];
  for (const [driver, spec, target] of [
    ["docker", { cases: ATTEMPTS.docker / 2, image: IMAGE }, { most: 1.2 }],
    ["bubblewrap", { cases: ATTEMPTS.bubblewrap / 5 }, null],
  ] as const) {
    const msEach = async (upstream?: string): Promise<number> =>
      1000 / (await sweep({ ...spec, upstream }, flagsFor(driver), env)).perSecond;
    figures.push({
      measure: `an attempt that may call models against one that may not, ${driver}`,
      unit: " ms",
      ...(await medians({ ours: () => msEach("openai"), baseline: () => msEach() })),
      target,
    });
  }
  provider.close();
  return figures;
}

export async function workspaceFigures(): Promise<Figure[]> {
  const large = newFolder();
  for (let file = 0; file < 400; file++) writeFileSync(join(large, `${file}.bin`), randomBytes(500_000));
  const figures: Figure[] = [];
  for (const [driver, spec] of [
    ["docker", { cases: 50, image: IMAGE }],
    ["bubblewrap", { cases: 400 }],
  ] as const) {
    const msEach = async (workspace?: string): Promise<number> => {
      const swept = await sweep({ ...spec, workspace }, flagsFor(driver), { EVALFARM_LOG: "debug" });
      return 1000 / (swept.warmPerSecond ?? NaN);
    };
    figures.push({
      measure: `an attempt with a 200 MB workspace against an empty one, ${driver}`,
      unit: " ms",
      ...(await medians({ ours: () => msEach(large), baseline: () => msEach() })),
      target: { most: 1.2 },
    });
  }
  return figures;
}

export async function startUpFigures(): Promise<Figure[]> {
  const cache = newFolder();
  const ms = async (driver: string, XDG_CACHE_HOME: string): Promise<number> => {
    const spec = { cases: 1, image: driver === "docker" ? IMAGE : undefined };
    return 1000 * (await sweep(spec, ["--driver", driver], { XDG_CACHE_HOME })).seconds;
  };
  await ms("bubblewrap", cache);
  const { node, ...sweeps } = await medians({
    node: async () => 1000 * (await secondsOf(() => run(process.execPath, ["-e", ""]))),
    bubblewrap: () => ms("bubblewrap", cache),
    docker: () => ms("docker", cache),
    [FIRST_START]: () => ms("bubblewrap", newFolder()),
  });
  return Object.entries(sweeps).map(([name, ours]) => ({
    measure: `a one-case sweep against \`node -e ""\`, ${name}`,
    unit: " ms",
    ours,
    baseline: node,
    target: name === FIRST_START ? null : { most: 30 },
  }));
}

export async function floodFigures(): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const driver of ["docker", "bubblewrap"]) {
    const peakMb = async (bytes: number, status: Eval["status"]): Promise<number> => {
      const command = ["sh", "-c", `yes | head -c ${bytes}`];
      return (await sweep({ cases: 1, command, outputLimit: OUTPUT_LIMIT, status }, flagsFor(driver))).peakMb;
    };
    figures.push({
      measure: `peak memory with an app that prints 50 MB against 10 KB, ${driver}`,
      unit: " MB",
      ...(await medians({
        ours: () => peakMb(50_000_000, "output_too_large"),
        baseline: () => peakMb(OUTPUT_LIMIT, "failed"),
      })),
      target: null,
    });
  }
  return figures;
}
