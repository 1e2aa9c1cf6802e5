export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

/** Input over a limit is rejected, unless its comment says otherwise. `npm run docs` prints the comments. */
export const LIMITS = {
  configBytes: MIB, // A config file
  caseFileBytes: 256 * MIB, // A case file, other than YAML
  cases: 1_000_000, // Cases in a file
  splitFileBytes: 64 * MIB, // A split file or a case manifest
  resultFileBytes: 256 * MIB, // A result, packet or verdict file, an entry of an `.eval`, or a regrade's traces
  nesting: 100, // Levels of nesting in a config, case, output, model call or result file
  entries: 1_000_000, // Entries in one list, object, row or XML element; never fewer than the cases
  parsedBytes: 512 * MIB, // The estimated memory of one text's values once parsed
  jsonBodyBytes: 64 * MIB, // A JSON request to a farm
  snapshotFiles: 200_000, // Files in a workspace snapshot
  snapshotBytes: 4 * GIB, // A workspace snapshot
  jobBlobBytes: 32 * GIB, // A worker's upload, such as a built image
  allowedBytes: 8 * MIB, // The files that `allow` matches, together
  harnessBytes: 16 * MIB, // The files of `--harness`, together
  results: 1001, // Result files in one review or health check
  outputBytes: 64 * MIB, // The highest `output_limit`, and the report of a `tests` check
  variants: 1000, // Variants in a run
  shards: 1000, // Shards of a suite
  caseImages: 1000, // Different images among a run's cases
  rubricStatements: 50, // Statements in a rubric, with a case's own
  tasks: 10_000, // Agent tasks in a folder
  graders: 50, // Graders in a config
  metrics: 100, // Metrics from one grader or app, for one attempt
  metricSize: 1e100, // The magnitude of a metric
  listedSlices: 200, // Checks, metrics or tags in a summary; of more, those with the most cases are listed
  packetItems: 10_000, // Items in a judging packet
  labelNoteChars: 2000, // Characters of the note on a label of a grade
  attachmentBytes: 20 * MIB, // A case's attachments, together
  requestBytes: 32 * MIB, // A model call's request
  replyBytes: 64 * MIB, // A model call's reply
  tracedCalls: 10_000, // Model calls in one command's trace; further calls are only metered
  tracedCallChars: 8 * MIB, // Characters of their bodies; further bodies are left out of the trace
  tracedImageChars: 10 * MIB, // Characters of their images in base64, each counted once; further images are only named
  tracedFetches: 2000, // Fetches in one sandbox's trace; after them, only as many failed ones are added
  inlineChars: 16_000, // Characters of a text inside a job; longer ones travel as blobs, to keep Redis small
  directBlobBytes: MIB, // A blob that a worker sends or gets through the coordinator; larger ones go straight to and from S3
} as const;
