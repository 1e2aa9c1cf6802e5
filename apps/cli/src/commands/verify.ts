import { requireEmptyFolder, verifyFolder } from "@evalfarm/run-folder";
import { verificationReport } from "@evalfarm/ui";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { type ReportFlags, writeAndPrintReport } from "./print-report.ts";

export async function verifyCommand(folder: string, flags: ReportFlags): Promise<ExitCode> {
  // Checked first, since verifying a large run is slow.
  if (flags.output !== undefined) await requireEmptyFolder(flags.output);
  const verification = await verifyFolder(folder);
  const files = { "verification.json": { schema_version: "evalfarm.verification.v1", ...verification } };
  const stream = verification.verified ? "result" : "note";
  await writeAndPrintReport(verificationReport(verification), files, flags, stream);
  // Exit code 1 means an unfavourable verdict. A folder that fails verification has no verdict, so it is an error.
  return verification.verified ? EXIT.done : EXIT.failure;
}
