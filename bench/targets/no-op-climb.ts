import { seedFrom } from "@evalfarm/decision";
import type { SandboxRequest, SandboxResult } from "@evalfarm/sandbox";
import { filesOf, hashOf } from "@evalfarm/workspace";

const promptBytes = new Map<string, number>();

/**
 * Stands in for a climb's commands. `echo answer` passes half the cases, and a tenth more for each byte of `prompt.md`.
 * `echo propose` adds a byte.
 */
export async function climbResult({
  command,
  workspace,
  stdin,
}: SandboxRequest): Promise<Partial<SandboxResult>> {
  if (command[1] !== "answer" && command[1] !== "propose") return {};
  const bytes = promptBytes.get(workspace.hash) ?? filesOf((await workspace.load()).tree)[0]?.size ?? 0;
  promptBytes.set(workspace.hash, bytes);
  if (command[1] === "answer") {
    return { stdout: Buffer.from(seedFrom(String(stdin)) % 10 < 5 + bytes ? "ok" : "no") };
  }
  const content = Buffer.alloc(bytes + 1, "+");
  const file = { path: "prompt.md", hash: hashOf(content), size: content.length, executable: false, content };
  return { collected: { outputs: [], workspace: [{ kind: "file", ...file }] } };
}
