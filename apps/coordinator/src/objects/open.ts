import { resolve } from "node:path";
import { UserError } from "@evalfarm/util";
import { FolderObjects } from "./folder.ts";
import type { ObjectStore } from "./object-store.ts";
import type { S3Options } from "./s3-client.ts";

export type Warner = S3Options["logger"];

const S3_URL = /^s3:\/\/([a-z0-9][\w.-]*)((?:\/(?!\.\.?(?:\/|$))[\w.-]+)*)\/?$/;

/** The one spelling of a value of `--blobs`: an absolute path, or a URL with no slash at its end. */
export function locationOf(given: string): string {
  if (S3_URL.test(given)) return given.replace(/\/$/, "");
  if (given !== "" && !/^\w+:\//.test(given)) return resolve(given);
  // A URL may have a secret in it, so it is not quoted.
  throw new UserError(
    "--blobs takes a folder or s3://BUCKET/PREFIX, in letters, digits and . _ - /. Name a server other than AWS in AWS_ENDPOINT_URL.",
  );
}

/** Makes no request yet. */
export async function openObjects(location: string, options: S3Options): Promise<ObjectStore> {
  const [, bucket, prefix = ""] = S3_URL.exec(location) ?? [];
  if (bucket === undefined) return new FolderObjects(location);
  const { openS3 } = await import("./s3.ts");
  return openS3(bucket, prefix, options);
}
