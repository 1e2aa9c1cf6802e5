export interface RequestToSign {
  method: string;
  url: URL;
  body: string | Buffer | null;
}

/** Returns the headers that authenticate a request. */
export type Signer = (request: RequestToSign) => Promise<Record<string, string>>;
