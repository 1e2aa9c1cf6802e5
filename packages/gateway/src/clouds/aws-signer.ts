import { defaultProvider } from "@aws-sdk/credential-provider-node";
import { Hash } from "@smithy/core/serde";
import { SignatureV4 } from "@smithy/signature-v4";
import type { Signer } from "./signer.ts";

export function awsSigner(region: string): Signer {
  const credentials = defaultProvider({ parentClientConfig: { region } });
  const signer = new SignatureV4({
    service: "bedrock",
    region,
    credentials,
    sha256: Hash.bind(null, "sha256"),
  });
  return async ({ method, url, body }) => {
    const { protocol, hostname, host, pathname: path, searchParams } = url;
    const query = Object.fromEntries(searchParams);
    const request = { method, protocol, hostname, path, query, headers: { host }, body: body ?? undefined };
    return (await signer.sign(request)).headers;
  };
}
