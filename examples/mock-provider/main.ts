// Runs a command with the built-in upstreams pointed at a mock provider. With no command, serves until stopped.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mockModel } from "./mock-model.ts";
import { startMockProvider } from "./server.ts";

const [program, ...args] = process.argv.slice(2);
const provider = await startMockProvider(mockModel, { host: process.env.MOCK_HOST });
console.error("A mock stands in for the model providers. Its scores say nothing of any real model.");
if (program === undefined) {
  for (const [name, value] of Object.entries(provider.env)) console.log(`export ${name}=${value}`);
} else {
  // Ignore Ctrl-C: the command gets it too, and needs the provider while it shuts down.
  process.on("SIGINT", () => {});
  const child = spawn(program, args, { stdio: "inherit", env: { ...process.env, ...provider.env } });
  const [code] = (await once(child, "exit")) as [number | null];
  await provider.close();
  process.exitCode = code ?? 2;
}
