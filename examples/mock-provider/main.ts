// Runs a command with the built-in upstreams led to a mock provider. With no command, it serves until it is stopped.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mockModel } from "./mock-model.ts";
import { startMockProvider } from "./server.ts";

const [program, ...args] = process.argv.slice(2);
const provider = await startMockProvider(mockModel, { host: process.env.MOCK_HOST });
console.error("A mock stands in for Anthropic and OpenAI. Its scores say nothing of any real model.");
if (program === undefined) {
  for (const [name, value] of Object.entries(provider.env)) console.log(`export ${name}=${value}`);
} else {
  // The command hears Ctrl-C too, and needs the provider until it has stopped.
  process.on("SIGINT", () => {});
  const child = spawn(program, args, { stdio: "inherit", env: { ...process.env, ...provider.env } });
  const [code] = (await once(child, "exit")) as [number | null];
  await provider.close();
  process.exitCode = code ?? 2;
}
