import { openingOf } from "@evalfarm/formats";
import type { Session } from "@evalfarm/gateway";
import { transcriptOf } from "@evalfarm/graders";
import type { TranscriptMessage } from "@evalfarm/protocol";
import {
  type Environment,
  SANDBOX_PATHS,
  type Sandbox,
  type SandboxRequest,
  type SandboxResult,
} from "@evalfarm/sandbox";
import { asText, sum } from "@evalfarm/util";
import { ANSWER_FILE, ANSWER_PATH, type Answer, answerOf } from "../answer.ts";
import type { ConversationUser } from "./user.ts";

function toolSteps(messages: readonly TranscriptMessage[]): TranscriptMessage[] {
  return messages.filter(({ role, tool_calls }) => role === "tool" || tool_calls);
}

/** Runs a command once for each turn of a conversation, all in one sandbox. Its stdin is the conversation so far. */
export class CommandTurns {
  readonly #user: ConversationUser;
  readonly #sandbox: Sandbox;
  readonly #dialogue: TranscriptMessage[];
  /** The dialogue, with the app's tool calls. */
  readonly #transcript: TranscriptMessage[];
  readonly #answers: Answer[] = [];
  #tracedSteps = 0;

  constructor(user: ConversationUser, sandbox: Sandbox) {
    this.#user = user;
    this.#sandbox = sandbox;
    this.#dialogue = openingOf(user.opening);
    this.#transcript = [...this.#dialogue];
  }

  /** What holds for all turns together, in place of what the last one reported. */
  get totals(): Pick<Answer, "transcript" | "usage" | "cost_usd"> {
    const [usages, costs] = [
      this.#answers.flatMap(({ usage }) => (usage ? [usage] : [])),
      this.#answers.map((each) => each.cost_usd),
    ];
    const names = [...new Set(usages.flatMap(Object.keys))];
    const counts = names.map((name) => [name, sum(usages, (usage) => usage[name] ?? 0)] as const);
    return {
      transcript: this.#transcript,
      usage: usages.length > 0 ? Object.fromEntries(counts) : null,
      cost_usd:
        costs.length > 0 && costs.every((cost) => typeof cost === "number")
          ? sum(costs, (cost) => cost)
          : null,
    };
  }

  /** Stands in for `Sandbox.run`. The result is the last turn's, with the stderr and the time of all. */
  async run(request: SandboxRequest, signal: AbortSignal, session?: Session): Promise<SandboxResult> {
    const environment = await this.#sandbox.start(request, signal);
    try {
      await request.startAfter;
      let whole: SandboxResult | undefined;
      for (let turn = 1; ; turn++) {
        const result = await this.#runTurn(environment, request, turn);
        whole = {
          ...result,
          startedAt: whole?.startedAt ?? result.startedAt,
          durationMs: (whole?.durationMs ?? 0) + result.durationMs,
          stderr: Buffer.concat([whole?.stderr ?? [], result.stderr].flat()).subarray(
            -request.caps.output_limit,
          ),
        };
        const { answer, malformed } = answerOf(result);
        if (result.exitCode !== 0 || result.ending !== "exited" || malformed) return whole;
        const reply = await this.#addReply(answer, session);
        const content = session?.excess ? undefined : await this.#user.answer(reply);
        if (content === undefined) return await withFinalState(whole, environment, request);
        for (const messages of [this.#dialogue, this.#transcript]) messages.push({ role: "user", content });
      }
    } finally {
      await environment.stop();
    }
  }

  async #runTurn(environment: Environment, request: SandboxRequest, turn: number): Promise<SandboxResult> {
    // Each turn has its own {output}, so that a turn that writes none does not repeat the last.
    const file = `turn-${turn}.json`;
    const command = request.command.map((word) =>
      word.replaceAll(ANSWER_PATH, `${SANDBOX_PATHS.outputs}/${file}`),
    );
    const stdin = Buffer.from(JSON.stringify(this.#dialogue));
    const ran = await environment.exec({ command, stdin, timeoutMs: request.timeoutMs });
    const result: SandboxResult = { ...ran, collected: { outputs: [], workspace: [] } };
    if (ran.ending !== "exited" || !request.command.some((word) => word.includes(ANSWER_PATH))) return result;
    const copied = await environment.copyOut(
      SANDBOX_PATHS.outputs,
      request.caps.output_limit,
      (path) => path === file,
    );
    if (copied.ending !== "copied") return { ...result, ending: copied.ending };
    result.collected.outputs = copied.entries.flatMap((entry) =>
      entry.path === file ? { ...entry, path: ANSWER_FILE } : [],
    );
    return result;
  }

  /** A turn's tool calls are those that the app reports after the user's last message, or else those in its model calls. */
  async #addReply(answer: Answer, session: Session | undefined): Promise<string> {
    await session?.settled();
    const traced = toolSteps(transcriptOf(null, session?.calls ?? []));
    const reported = answer.transcript ? transcriptOf(answer.transcript, []) : null;
    const steps = reported
      ? toolSteps(reported.slice(1 + reported.findLastIndex(({ role }) => role === "user")))
      : traced.slice(this.#tracedSteps);
    this.#tracedSteps = traced.length;
    const reply = { role: "assistant", content: asText(answer.output) } as const;
    this.#answers.push(answer);
    this.#dialogue.push(reply);
    this.#transcript.push(...steps, reply);
    return reply.content;
  }
}

/** Adds the files that `collect` matches, as the last turn left them. */
async function withFinalState(
  result: SandboxResult,
  environment: Environment,
  { collect }: SandboxRequest,
): Promise<SandboxResult> {
  if (!collect?.workspace) return result;
  const isWanted = (path: string): boolean => collect.keep("workspace", path);
  const copied = await environment.copyOut(SANDBOX_PATHS.workspace, collect.maxBytes, isWanted);
  if (copied.ending !== "copied") return { ...result, ending: copied.ending };
  return { ...result, collected: { ...result.collected, workspace: copied.entries } };
}
