// Bundles programs for Node: bundle.js OUTFILE ENTRY, or bundle.js OUTDIR NAME=ENTRY to split it into parts.
// It is JavaScript because it is what lets Node run the TypeScript.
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

const [output, entry] = process.argv.slice(2);
const [, name, named] = /^(\w+)=(.*)/.exec(entry) ?? [];
await build({
  ...(name
    ? { entryPoints: { [name]: named }, outdir: output, splitting: true, chunkNames: "part-[hash]" }
    : { entryPoints: [entry], outfile: output }),
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  minifyWhitespace: true,
  lineLimit: 200,
  legalComments: "linked",
  // The bundled CommonJS libraries expect these three names.
  banner: {
    js: `import { createRequire as __createRequire } from "node:module";
const require = __createRequire(import.meta.url), __filename = import.meta.filename, __dirname = import.meta.dirname;`,
  },
  // Only its ES modules let the classes that we do not use be dropped.
  alias: { bullmq: "bullmq/dist/esm/index.js" },
  external: ["libsql", "cpu-features", "msgpackr-extract", "pg-native", "*.node"],
  plugins: [leaveOut],
  // esbuild has printed the errors.
}).catch(() => process.exit(1));
