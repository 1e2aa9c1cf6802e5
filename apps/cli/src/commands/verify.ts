import { requireEmptyFolder, verifyFolder } from "@evalfarm/run-folder";
import { toText, verificationReport } from "@evalfarm/ui";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { Output } from "../terminal/output.ts";
import { type ReportFlags, deliver, writeReport } from "./deliver.ts";

export async function verifyCommand(folder: string, flags: ReportFlags): Promise<ExitCode> {
  // Refused now, since verifying a large run takes long.
  if (flags.output !== undefined) await requireEmptyFolder(flags.output);
  const verification = await verifyFolder(folder);
  const report = verificationReport(verification);
  const document = { schema_version: "evalfarm.verification.v1", ...verification };
  await writeReport(report, { "verification.json": document }, flags);

  const output = new Output(flags);
  if (verification.verified) output.result((screen) => toText(report, screen));
  else output.note((screen) => toText(report, screen));
  await deliver(report, document, flags, output);
  // As in EvalArc: a folder that does not hold together is no verdict of any kind.
  return verification.verified ? EXIT.done : EXIT.failure;
}
