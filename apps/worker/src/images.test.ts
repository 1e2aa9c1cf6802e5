import { BUILT_IMAGES, HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import { UserError } from "@evalfarm/util";
import { expect, test, vi } from "vitest";
import { ImageUnavailableError, chooseImage, withImage } from "./images.ts";
import { capabilitiesWith, policyWith } from "./fakes.test-support.ts";

const BUILT: ImagePin = { kind: "named", name: `${BUILT_IMAGES}:1`, id: "1", archive: "abc" };
const { signal } = new AbortController();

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
  const uncachedBlobs = { download: async (hash: string) => `content of ${hash}` } as never;
  const worker = capabilitiesWith({ ensureImage, loadImage }, policyWith({ builds: true }));

  await Promise.all(
    [1, 2, 3].map(() => withImage(BUILT, { ...worker, uncachedBlobs, signal }, async () => {})),
  );
  expect([loadImage.mock.calls, ensureImage.mock.calls.length]).toEqual([[["content of abc"]], 2]);
});

test("a built image is refused where builds are not allowed, before it is fetched", async () => {
  const ensureImage = vi.fn();
  const worker = { ...capabilitiesWith({ ensureImage }, policyWith({ images: ["*"] })), signal };
  await expect(withImage(BUILT, worker, async () => {})).rejects.toThrow(ImageUnavailableError);
  expect(ensureImage).not.toHaveBeenCalled();
});
