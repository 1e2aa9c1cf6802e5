// Writes the README's picture: the report of examples/ticket-router's sweep, run on the mock provider.
import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { chromium } from "playwright-core";
import { mockModel } from "../../examples/mock-provider/mock-model.ts";
import { startMockProvider } from "../../examples/mock-provider/server.ts";

const output = mkdtempSync(join(tmpdir(), "evalfarm-screenshot-"));
const provider = await startMockProvider(mockModel);
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
try {
  const args = ["sweep", "examples/ticket-router/sweep.toml", "--output", output, "--driver", "bubblewrap"];
  // With EVALFARM_URL set, a farm's workers would call the real provider.
  const env = { ...process.env, ...provider.env, EVALFARM_URL: undefined };
  await promisify(execFile)("node_modules/.bin/evalfarm", args, { env });
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
  await page.goto(`file://${output}/index.html`);
  await page.getByText("Score against cost").first().waitFor();
  await page.screenshot({ path: "docs/report.png" });
} finally {
  await Promise.all([browser.close(), provider.close()]);
  rmSync(output, { recursive: true });
}
