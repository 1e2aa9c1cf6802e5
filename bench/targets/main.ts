import { cpus } from "node:os";
import { coordinatorFigures } from "./coordinator.ts";
import { reviewFigures } from "./decisions.ts";
import {
  floodFigures,
  relayFigures,
  startUpFigures,
  throughputFigures,
  workspaceFigures,
} from "./drivers.ts";
import { type Figure, ROUNDS, tableOf } from "./figure.ts";
import { largeClimbFigures, manyCasesFigures } from "./scale.ts";
import { smallWorkerFigures, workerFigures } from "./workers.ts";

const GROUPS = new Map<string, () => Promise<Figure[]>>([
  ["throughput", throughputFigures],
  ["relay", relayFigures],
  ["workspace", workspaceFigures],
  ["start-up", startUpFigures],
  ["flood", floodFigures],
  ["coordinator", coordinatorFigures],
  ["workers", workerFigures],
  ["many-cases", manyCasesFigures],
  ["large-climb", largeClimbFigures],
  ["small-workers", smallWorkerFigures],
  ["reviews", reviewFigures],
]);

// It slows every start of Node, which would flatter the ratios.
delete process.env.NODE_EXTRA_CA_CERTS;

const names = process.argv.length > 2 ? process.argv.slice(2) : [...GROUPS.keys()];
const figures: Figure[] = [];
for (const name of names) {
  const measure = GROUPS.get(name);
  if (!measure) throw new Error(`There is no group "${name}". Choose from: ${[...GROUPS.keys()].join(", ")}`);
  figures.push(...(await measure()));
}
console.log(`Median of ${ROUNDS}; ${cpus().length} cores, Node ${process.version}\n\n${tableOf(figures)}`);
