import type { VerifierResult } from "@evalfarm/sandbox";
import { expect, test } from "vitest";
import { verdictOf } from "./rewards.ts";

test.each([
  { exitCode: 1, isUntrusted: true, kind: "failed" },
  { exitCode: 0, isUntrusted: true, kind: "unverified" },
  { exitCode: 1, isUntrusted: false, kind: "unverified" },
])(
  "no reward and exit code $exitCode is $kind if untrusted is $isUntrusted",
  ({ exitCode, isUntrusted, kind }) => {
    const result = { ending: "exited", exitCode, rewardJson: null, rewardText: null } as VerifierResult;
    expect(verdictOf(result, 1, isUntrusted).kind).toBe(kind);
  },
);
