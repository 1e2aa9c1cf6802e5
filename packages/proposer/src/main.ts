// The built-in proposer's entry point. It is bundled separately, and runs in the propose sandbox: see `proposeCommand`.
import { dirname } from "node:path";
import { parseArgs } from "node:util";
import { connectModel } from "@evalfarm/providers";
import { messageOf } from "@evalfarm/util";
import * as z from "zod";
import { readBrief } from "./brief.ts";
import { readCaseFiles, readEditable, readReference, writeChanged } from "./files.ts";
import { propose } from "./propose.ts";

const optionsSchema = z.object({
  failures: z.string(),
  allowed: z.string(),
  history: z.string(),
  traces: z.string(),
  model: z.string(),
  upstream: z.string(),
  effort: z.string().optional(),
  max_tokens: z.coerce.number().optional(),
  guidance: z.string().transform(decodeURIComponent).optional(),
});

try {
  const options = optionsSchema.parse(parseArgs({ strict: false }).values);
  const brief = await readBrief(options);
  const [editable, reference] = await Promise.all([readEditable(brief.files), readReference(brief.files)]);
  const caseFiles = await readCaseFiles(brief.failures, dirname(options.failures));
  const model = connectModel(options, process.env);
  const input = {
    brief,
    editable,
    reference,
    caseFiles,
    guidance: options.guidance,
    maxTokens: options.max_tokens,
  };
  const { hypothesis, groups, files } = await propose(input, model);
  await writeChanged(editable, files);
  const causes = groups === null ? "" : `\n\nFailures by cause:\n${groups.trim()}`;
  console.log(`Hypothesis: ${hypothesis}${causes}`);
} catch (error) {
  console.error(messageOf(error).replace(/\s+/g, " "));
  process.exitCode = 1;
}
