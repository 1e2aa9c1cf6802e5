// Bundles a program for Node: bundle.js OUTFILE ENTRY [script].
// It is JavaScript because it is what lets Node run the TypeScript.
import { hash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

/** Libraries load these for features that we do not ask of them, which would slow every start. By importer. */
const UNUSED = [
  // ssh and BuildKit
  [/docker(?:ode|-modem)\//, /^(?:ssh2|protobufjs|@grpc\/.*)$/],
  // JSON Schema, and `inject`
  [/\/fastify\//, /^(?:@fastify\/(?:ajv|fast-json-stringify)-compiler|light-my-request)$/],
  // Repeated jobs, and the Postgres backend
  [/\/bullmq\//, /^(?:cron-parser|\.\.?\/postgres(?:\/.*)?)$/],
  [/\/undici\/index\.js$/, /^\.\/lib\/(?:web|mock|cache|interceptor)\//],
  [/\/zod\//, /^\.\.\/locales\/index\.js$/],
];

/** @type {import("esbuild").Plugin} */
const leaveOut = {
  name: "leave-out",
  setup(bundler) {
    const path = join(import.meta.dirname, "left-out.cjs");
    for (const [library, filter] of UNUSED) {
      bundler.onResolve({ filter }, ({ importer }) =>
        library.test(importer.replaceAll("\\", "/")) ? { path } : undefined,
      );
    }
  },
};

const MODULE = {
  format: "esm",
  // The bundled CommonJS libraries expect these three names.
  banner: {
    js: `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url), __filename = import.meta.filename, __dirname = import.meta.dirname;`,
  },
};

/** A function for apps/cli/bin/load.js to call, since Node 20 caches no module's code. */
const SCRIPT = {
  format: "cjs",
  banner: { js: `(function (module, require, __filename, __dirname, __url) { "use strict";` },
  footer: { js: "})" },
  define: { "import.meta.url": "__url" },
  supported: { "dynamic-import": false },
};

const [outfile, entry, kind] = process.argv.slice(2);
await build({
  entryPoints: [entry],
  outfile,
  bundle: true,
  platform: "node",
  target: "node20",
  minifyWhitespace: true,
  lineLimit: 200,
  legalComments: "linked",
  // Only its ES modules let the classes that we do not use be dropped.
  alias: { bullmq: "bullmq/dist/esm/index.js" },
  external: ["libsql", "cpu-features", "msgpackr-extract", "pg-native", "*.node"],
  plugins: [leaveOut],
  ...(kind === "script" ? SCRIPT : MODULE),
  // esbuild has printed the errors.
}).catch(() => process.exit(1));

if (kind === "script") {
  // ASCII needs no decoding, and half the memory. esbuild leaves other characters only in regular expressions.
  const escape = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const code = readFileSync(outfile, "utf8").replace(/[\x80-\uffff]/g, escape);
  writeFileSync(outfile, `// ${hash("sha256", code)}\n${code}`);
}
