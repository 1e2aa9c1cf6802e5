import { HOST_IMAGE, type ImagePin } from "@evalfarm/protocol";
import { UserError, messageOf } from "@evalfarm/util";
import type { Sandbox } from "@evalfarm/sandbox";
import { type Policy, admitImage } from "./policy.ts";

/** Has both Node and Python. */
const FALLBACK_IMAGE = "node:22-bookworm";

/** The run's, else the operator's default, else the host's where it can be had. The user is told when it cannot. */
export async function chooseImage(
  asked: string | null,
  sandbox: Sandbox,
  policy: Policy,
): Promise<{ image: ImagePin; notices: string[] }> {
  const pin = (name: string): Promise<ImagePin> => {
    admitImage(name, policy);
    return sandbox.pinImage(name);
  };
  const name = asked ?? policy.defaultImage;
  try {
    return { image: await pin(name ?? HOST_IMAGE), notices: [] };
  } catch (error) {
    if (name !== null || sandbox.driver !== "docker" || !(error instanceof UserError)) throw error;
    const notice = `Taking the image ${FALLBACK_IMAGE}, since ${error.message}`;
    try {
      return { image: await pin(FALLBACK_IMAGE), notices: [notice] };
    } catch (cause) {
      throw new UserError(`${notice}\n${messageOf(cause)}`, { cause });
    }
  }
}
