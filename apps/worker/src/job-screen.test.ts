import { expect, test } from "vitest";
import { JobScreen } from "./job-screen.ts";

const JOB = { id: "j", ticket: "first.signature", pulls: 1, job: { key: { run: "a" } } } as never;

function runWith(changes = {}, workers = 2) {
  return {
    id: "a",
    edition: "first",
    is_stopped: false,
    queues: [{ queue: "q", workers }],
    ...changes,
  } as never;
}

function screenOf(...runs: never[]) {
  const screen = new JobScreen();
  screen.update(runs);
  return screen;
}

test("a job is dropped if its run has stopped, has another spec, or stays unknown", () => {
  const verdictOn = (runs: never[], pulls = 1) => screenOf(...runs).verdictOn({ ...JOB, pulls }, "q");
  expect(verdictOn([runWith()])).toBe("run");
  expect(verdictOn([runWith(), runWith({ is_stopped: true })])).toBe("done");
  expect(verdictOn([runWith({ edition: "second" })])).toBe("done");
  expect([verdictOn([]), verdictOn([], 9)]).toEqual(["postponed", "done"]);
});

test("a job that failed here is left to the other workers for a while, if there are any", () => {
  const verdicts = [2, 1].map((workers) => {
    const screen = screenOf(runWith({}, workers));
    screen.avoid(JOB);
    return [1, 2, 3, 4].map(() => screen.verdictOn(JOB, "q")).indexOf("run");
  });
  expect(verdicts).toEqual([3, 0]);
});

test("a job whose image is lacking is declined until its run stops", () => {
  const screen = screenOf(runWith({}, 1));
  screen.avoid(JOB, "no such image");
  expect([screen.verdictOn(JOB, "q"), screen.declined]).toEqual(["postponed", { j: "no such image" }]);
  screen.update([]);
  screen.update([runWith()]);
  expect([screen.verdictOn(JOB, "q"), screen.declined]).toEqual(["run", {}]);
});
