import { HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { expect, test, vi } from "vitest";
import { chooseImage, provideImage } from "./images.ts";
import { capabilitiesWith, policyWith } from "./fakes.test-support.ts";

test("a run gets its own image, else the operator's default, else a fallback with a notice", async () => {
  const pinImage = async (name: string) => {
    if (name === HOST_IMAGE) throw new UserError("the engine is remote");
    return name;
  };
  const choose = (requested: string | null, defaultImage: string | null) =>
    chooseImage(requested, capabilitiesWith({ pinImage }, policyWith({ images: ["*"], defaultImage })));

  expect(await choose("own", "default")).toEqual({ image: "own", notices: [] });
  expect(await choose(null, "default")).toEqual({ image: "default", notices: [] });
  expect(await choose(null, null)).toEqual({
    image: "node:22-bookworm",
    notices: [expect.stringContaining("the engine is remote")],
  });
  await expect(choose(HOST_IMAGE, null)).rejects.toThrow("the engine is remote");
});

test("an image that another worker built is loaded from the farm", async () => {
  const ensureImage = vi.fn(async () => {}).mockRejectedValueOnce(new UserError("not here"));
  const loadImage = vi.fn();
  const blobsOf = () => ({ download: async (hash: string) => `content of ${hash}` }) as never;
  const pin = { kind: "named", archive: "abc" } as ImagePin;

  await provideImage("run", pin, { ...capabilitiesWith({ ensureImage, loadImage }), blobsOf });
  expect([loadImage.mock.calls, ensureImage.mock.calls.length]).toEqual([[["content of abc"]], 2]);
});
