import { GoogleAuth } from "google-auth-library";
import type { Signer } from "./signer.ts";

export async function googleSigner(): Promise<Signer> {
  const client = await new GoogleAuth({
    scopes: "https://www.googleapis.com/auth/cloud-platform",
  }).getClient();
  return async () => Object.fromEntries(await client.getRequestHeaders());
}
