import type { FarmClient } from "@evalfarm/client";
import type { RunState, RunView } from "@evalfarm/protocol";
import { describe, expect, test, vi } from "vitest";
import { Output } from "../terminal/output.ts";
import { exitCodeOf } from "./download.ts";
import { follow } from "./follow.ts";

const view = (revision: number, state: Partial<RunState>) =>
  ({
    revision,
    progress: null,
    waiting: null,
    state: { status: "running", notices: [], ...state },
  }) as RunView;

function following(views: RunView[], interruption = new AbortController().signal) {
  const output = new Output({});
  const note = vi.spyOn(output, "note").mockImplementation(() => {});
  const client = {
    view: () => Promise.resolve(views.shift()),
    cancel: () => Promise.resolve(view(9, { status: "interrupted" })),
  } as unknown as FarmClient;
  return { client, output, interruption, hasStarted: true, note, onChange: vi.fn(() => Promise.resolve()) };
}

describe("following a run", () => {
  test("prints each notice once, and reports each revision once", async () => {
    const first = view(1, { notices: ["a"] });
    const options = following([first, view(2, { notices: ["a", "b"], status: "complete" })]);

    expect((await follow(first, options)).status).toBe("complete");
    expect(options.note.mock.calls).toEqual([["a"], ["b"]]);
    expect(options.onChange).toHaveBeenCalledTimes(2);
  });

  test("cancels it on an interruption", async () => {
    expect((await follow(view(1, {}), following([], AbortSignal.abort()))).status).toBe("interrupted");
  });

  test("fails on a refusal only if this command started the run", async () => {
    const refused = view(1, { status: "incomplete", refusal: "no image" });

    await expect(follow(refused, following([]))).rejects.toThrow("no image");
    expect(await follow(refused, { ...following([]), hasStarted: false })).toBe(refused.state);
  });
});

describe("a run's exit code", () => {
  const codeOf = (state: object) => exitCodeOf(state as RunState, following([]).output, "add --resume");

  test.each([
    ["a finished sweep", { status: "complete" }, 0],
    [
      "a climb that recommends a merge",
      { status: "complete", climb: { final: { recommendation: "merge" } } },
      0,
    ],
    [
      "a climb that does not",
      { status: "complete", climb: { final: { recommendation: "do_not_merge_leakage" } } },
      1,
    ],
    ["an interrupted run", { status: "interrupted" }, 130],
  ])("for %s", (_, state, code) => {
    expect(codeOf(state)).toBe(code);
  });

  test("is an error that says how to resume an incomplete run", () => {
    expect(() => codeOf({ status: "incomplete", error: "No worker." })).toThrow(/No worker\..*add --resume/);
  });
});
