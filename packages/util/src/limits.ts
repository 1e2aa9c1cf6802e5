export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

/** Input past one of these is refused, unless its comment says otherwise. docs/limits.md lists them for users. */
export const LIMITS = {
  configBytes: MIB,
  caseFileBytes: 256 * MIB,
  cases: 1_000_000,
  splitFileBytes: 64 * MIB,
  resultFileBytes: 256 * MIB,
  /** Levels of lists and objects inside one case or output. */
  nesting: 100,
  /** Of one list, object, row or XML element. No fewer than `cases`. */
  entries: 1_000_000,
  /** What the values of one text come to, by `PARSED_BYTES`. */
  parsedBytes: 512 * MIB,
  jsonBodyBytes: 64 * MIB,
  snapshotFiles: 200_000,
  snapshotBytes: 4 * GIB,
  /** Of what a worker uploads. Only a built image comes near it. */
  jobBlobBytes: 32 * GIB,
  /** All the files that `allow` matches, together. */
  allowedBytes: 8 * MIB,
  /** All the files of `--harness`, together. */
  harnessBytes: 16 * MIB,
  /** Result files in one review or health check. */
  results: 1001,
  outputBytes: 64 * MIB,
  variants: 1000,
  shards: 1000,
  /** Different ones among the cases of a run. */
  caseImages: 1000,
  rubricStatements: 50,
  packetItems: 10_000,
  /** Of one model call. */
  requestBytes: 32 * MIB,
  replyBytes: 64 * MIB,
  /** Of one command's model calls, in its trace. All of them are metered. */
  tracedCalls: 10_000,
  tracedCallChars: 8 * MIB,
  /** A longer text travels as a blob, so that Redis and the store's rows stay small. */
  inlineChars: 16_000,
} as const;
