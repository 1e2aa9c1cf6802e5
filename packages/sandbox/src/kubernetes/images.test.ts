import { expect, test } from "vitest";
import { pinOf, referenceOf } from "./images.ts";

const [A, B] = ["a", "b"].map((digit) => `sha256:${digit.repeat(64)}`);

test.for([
  ["python:3.12", `docker.io/library/python@${A}`, `python@${A}`],
  ["python", `docker-pullable://python@${A}`, `python@${A}`],
  ["host:5000/team/app:1", `host:5000/team/app@${A}`, `host:5000/team/app@${A}`],
  [`python:3.12@${B}`, `docker.io/library/python@${A}`, `python@${B}`],
  // Loaded onto the node, or known there by another repository's digest.
  ["app:1", A, "app:1"],
  ["app:1", `docker.io/library/my-app@${A}`, "app:1"],
])("%s, which a node reports as %s, runs as %s", ([name, imageId, reference]) => {
  expect(referenceOf(pinOf(name!, imageId!))).toBe(reference);
});
