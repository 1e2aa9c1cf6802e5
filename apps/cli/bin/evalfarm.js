#!/usr/bin/env node
// npm links a command only if its file exists at install time, which is before the build.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { BUNDLE, load } from "./load.js";

if (!existsSync(BUNDLE)) {
  console.error(
    `evalfarm: This copy is not built. Run \`npm ci\` in ${join(BUNDLE, "../..")}, then try again.`,
  );
  process.exit(2);
}
const args = process.argv.slice(2);
await load(args).runCli(args);
