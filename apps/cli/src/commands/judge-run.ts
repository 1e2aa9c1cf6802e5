import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { addAverages, readKey, readPacket, readVerdicts } from "@evalfarm/run-folder";
import { UserError } from "@evalfarm/util";
import { withCleanup } from "../cleanup.ts";
import { EXIT, type ExitCode } from "../exit-codes.ts";
import { connectFarm } from "../farm/connect.ts";
import { catchInterruption, exitIfInterrupted } from "../interruption.ts";
import { prepareJudging } from "../submission/judge-submission.ts";
import { Output } from "../terminal/output.ts";
import { exitCodeOf } from "./download.ts";
import { follow } from "./follow.ts";
import { type RunFlags, announceDetached, checkSharedFlags } from "./run.ts";
import { saveVerdicts } from "./verdict-file.ts";

interface JudgeRunFlags extends RunFlags {
  config: string;
}

export async function judgeRunCommand(folder: string, flags: JudgeRunFlags): Promise<ExitCode> {
  const output = new Output(flags);
  checkSharedFlags(flags, output);
  const { output: path = "", resume = false, detach, dryRun } = flags;
  if (detach && resume) throw new UserError("A detached judging is resumed with: evalfarm runs resume ID");
  if (path === "" && (resume || !(detach || dryRun))) {
    throw new UserError("The verdicts need a file. Add --output FILE.");
  }
  if (existsSync(path) && !resume && !dryRun) {
    throw new UserError(
      `${path} exists. Add --resume to judge only what it lacks, or choose another --output.`,
    );
  }
  const packet = await readPacket(folder);
  const earlier = resume ? await readVerdicts(path, packet) : undefined;
  const items = packet.items.filter(({ id }) => !earlier?.verdicts[id]?.verdict);
  const { spec, uploads, judging } = await prepareJudging(
    { folder, packet: { ...packet, items }, key: await readKey(folder, packet) },
    flags.config,
    flags,
  );
  if (earlier && earlier.judge.name !== judging.judge) {
    throw new UserError(
      `${path} holds the verdicts of ${earlier.judge.name}. Give each judge a file of its own.`,
    );
  }
  if (dryRun) {
    const { printJudgingDryRun } = await import("./dry-run.ts");
    await printJudgingDryRun(spec, { folder, items: items.length, configPath: flags.config }, flags, output);
    return EXIT.done;
  }

  const interruption = catchInterruption();
  return withCleanup(async (defer) => {
    defer(() => output.status(""));
    const { scratchFolder } = await import("../farm/scratch.ts");
    const home = { stateFolder: await scratchFolder(defer), make: () => Promise.resolve() };
    const { client, project, explain } = await connectFarm({ home, spec, flags, output }, defer);
    const chosen = await project();
    await uploads.send(client, chosen, interruption);
    const first = await client.submit(chosen, randomUUID(), spec);
    if (detach) return announceDetached(first, { client, output, interruption }, () => Promise.resolve());
    const state = await follow(first, { client, output, interruption, hasStarted: true }).catch(explain);
    const file = state.prepared
      ? await saveVerdicts({ path, judging, earlier }, state, client, output)
      : null;
    // The packet's folder may be read-only. Only later estimates depend on this.
    await addAverages(folder, spec, state).catch(() => undefined);
    const code = exitCodeOf(state, output, "add --resume");
    if (code === EXIT.done && !Object.values(file?.verdicts ?? {}).some(({ verdict }) => verdict)) {
      throw new UserError("The judge gave no verdict at all. Fix it, then add --resume.");
    }
    return code;
  }).catch((error: unknown) => exitIfInterrupted(error, interruption));
}
