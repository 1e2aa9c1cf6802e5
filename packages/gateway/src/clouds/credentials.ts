// Signs in to AWS and Google Cloud with their own libraries' credential chains, which read this process's environment.
// A chain may end at the machine's metadata server, so nothing is loaded or looked up before the first request.
import { once } from "node:events";
import { codeOf, isRecord, messageOf } from "@evalfarm/util";
import type { RequestToSign, Signer } from "./signer.ts";

/** The headers in which a signed request has its secrets, which an error may quote. */
const SECRET_HEADERS = ["authorization", "x-amz-security-token"];
const NETWORK_ERROR = /^(?:ECONNRE(?:SET|FUSED)|ETIMEDOUT|EAI_AGAIN|EPIPE)$/;

/** No request was sent, for want of credentials. */
export class CredentialsError extends Error {
  override readonly name = "CredentialsError";
  /** Whether the service that issues tokens failed, rather than the credentials being missing or wrong. */
  readonly isTransient: boolean;

  constructor(cloud: string, cause: unknown) {
    super(`has no usable ${cloud} credentials where the worker runs: ${messageOf(cause).replace(/\.$/, "")}`);
    const { status, $metadata } = isRecord(cause) ? cause : {};
    const answered = Number(isRecord($metadata) ? $metadata["httpStatusCode"] : status);
    this.isTransient = answered >= 500 || answered === 429 || NETWORK_ERROR.test(String(codeOf(cause)));
  }
}

/** The worker's own identity at a cloud, for an upstream that has no key. The libraries renew what expires. */
export class CloudCredentials {
  /** The headers of the latest request that hold secrets. */
  secrets: Record<string, string> = {};
  readonly #cloud: string;
  readonly #load: () => Promise<Signer>;
  #sign: Promise<Signer> | undefined;

  constructor(cloud: string, load: () => Promise<Signer>) {
    this.#cloud = cloud;
    this.#load = load;
  }

  /** @throws CredentialsError, unless `signal` has aborted, which the libraries would not notice. */
  headersFor(request: RequestToSign, signal: AbortSignal): Promise<Record<string, string>> {
    signal.throwIfAborted();
    const aborted = once(signal, "abort").then(() => Promise.reject(signal.reason as Error));
    return Promise.race([this.#signed(request), aborted]);
  }

  async #signed(request: RequestToSign): Promise<Record<string, string>> {
    try {
      const headers = await (await (this.#sign ??= this.#load()))(request);
      this.secrets = Object.fromEntries(
        Object.entries(headers).filter(([name]) => SECRET_HEADERS.includes(name)),
      );
      return headers;
    } catch (error) {
      this.reset();
      throw new CredentialsError(this.#cloud, error);
    }
  }

  /** Makes the next request look for credentials again, since the operator may have replaced them. */
  reset(): void {
    this.#sign = undefined;
  }
}

export function awsCredentials(region: string): CloudCredentials {
  return new CloudCredentials("AWS", async () => (await import("./aws-signer.ts")).awsSigner(region));
}

export function googleCredentials(): CloudCredentials {
  return new CloudCredentials("Google Cloud", async () =>
    (await import("./google-signer.ts")).googleSigner(),
  );
}
