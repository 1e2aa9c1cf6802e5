import { decodeText } from "@evalfarm/protocol";

const STDERR_BYTES = 2000;

/** A grader's command ran, but produced no usable result. Carries the end of its stderr for the user. */
export class GraderFailure extends Error {
  readonly stderr: string;

  constructor(message: string, { stderr }: { stderr: Buffer }) {
    super(message);
    this.stderr = decodeText(stderr.subarray(-STDERR_BYTES));
  }
}
