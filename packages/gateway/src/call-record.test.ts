import { type MeteredCall, REPEATED_IMAGE } from "@evalfarm/protocol";
import { LIMITS } from "@evalfarm/util";
import { expect, test } from "vitest";
import { CallRecord } from "./call-record.ts";

test("an agent's replies are kept after its resent history has filled the trace", () => {
  const record = new CallRecord();
  const [request, reply] = [{ history: "x".repeat(500_000) }, { content: "y".repeat(1000) }];
  for (let call = 0; call < 40; call++) record.trace({} as MeteredCall, request, reply);
  expect(record.calls.map(({ response }) => response)).toEqual(Array(40).fill(reply));
  expect(JSON.stringify(record.calls).length).toBeLessThan(LIMITS.tracedCallChars);
});

test("a photo is kept once however often it is sent, and no file crowds out the messages", () => {
  const file = (start: string, chars: number) => start.padEnd(chars, "A");
  const [photo, huge, pdf] = [file("/9j/", 4e6), file("R0lGOD", 1.2e7), file("JVBERi0", 4e6)];
  const request = { text: "Look", photo: `data:image/jpeg;base64,${photo}`, huge, pdf };
  const record = new CallRecord();
  for (const by of ["grader", "app", "app"]) record.trace({ by } as MeteredCall, request, null);
  const named = { text: "Look", huge: "[GIF image of 9,000,000 bytes]", pdf: "[file of 3,000,000 bytes]" };
  expect(record.calls.map((call) => call.request)).toEqual(
    ["[JPEG image of 3,000,000 bytes]", request.photo, REPEATED_IMAGE].map((kept) => ({
      ...named,
      photo: kept,
    })),
  );
});
