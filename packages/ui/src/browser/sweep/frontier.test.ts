import { expect, test } from "vitest";
import { frontierOf } from "./frontier.ts";

test("the Pareto frontier keeps ties, and drops dominated points", () => {
  const points = [
    { name: "best", cost: 9, rate: 0.9 },
    { name: "matched for less", cost: 3, rate: 0.5 },
    { name: "beaten for as much", cost: 1, rate: 0.4 },
    { name: "cheap", cost: 1, rate: 0.5 },
    { name: "tie", cost: 1, rate: 0.5 },
  ];
  expect(frontierOf(points).map(({ name }) => name)).toEqual(["cheap", "tie", "best"]);
});
