import { posix } from "node:path";

const PACKAGES = [
  "protocol",
  "decision",
  "formats",
  "workspace",
  "graders",
  "sandbox",
  "gateway",
  "providers",
  "queue",
  "client",
  "ui",
  "run-folder",
];

/** For each workspace, the ones of ours that it may import besides `util`. */
const MAY_IMPORT: Readonly<Record<string, readonly string[]>> = {
  "packages/util": [],
  "packages/protocol": [],
  "packages/decision": ["protocol"],
  "packages/formats": ["protocol", "graders", "providers"],
  "packages/workspace": ["protocol"],
  "packages/graders": ["protocol", "workspace"],
  "packages/sandbox": ["protocol"],
  "packages/providers": ["protocol"],
  "packages/gateway": ["protocol", "providers"],
  "packages/proposer": ["protocol", "decision", "providers"],
  "packages/queue": ["protocol"],
  "packages/client": ["protocol"],
  "packages/ui": ["protocol", "decision", "graders"],
  "packages/run-folder": ["protocol", "decision", "formats", "graders", "workspace", "ui"],
  "apps/coordinator": PACKAGES,
  "apps/worker": PACKAGES,
  "apps/dashboard": ["protocol", "client", "ui"],
  "apps/library": ["protocol", "decision", "formats", "client", "run-folder"],
  "apps/cli": [...PACKAGES, "coordinator", "worker"],
};

/** Libraries that one workspace hides from all the others. */
const ONLY_IN: Readonly<Record<string, string>> = {
  bullmq: "packages/queue",
  ioredis: "packages/queue",
  dockerode: "packages/sandbox",
  libsql: "apps/coordinator",
};

/** Workspaces that must run in a browser, and so use nothing of Node's. */
const PURE = [
  "packages/util",
  "packages/protocol",
  "packages/decision",
  "packages/graders",
  "packages/ui",
  "apps/dashboard",
];

const IMPORT =
  /^(?:import|export)\b(?:[^;"'`=(]*\bfrom)? ["']([^"']+)["']|\b(?:import|require)\(["']([^"']+)["']\)/gm;

const EXPORTED_TYPE = /^export (?:type|interface|(?:abstract )?class) (\w+)/gm;

function problemWith(file: string, specifier: string, dependencies: readonly string[]): string | null {
  const workspace = file.split("/").slice(0, 2).join("/");
  const allowed = MAY_IMPORT[workspace];
  if (!allowed) return `${workspace} has no import rules yet`;
  if (specifier.startsWith(".")) {
    return posix.join(posix.dirname(file), specifier).startsWith(`${workspace}/`)
      ? null
      : "it reaches outside its workspace";
  }
  if (specifier.startsWith("node:")) return PURE.includes(workspace) ? `${workspace} must stay pure` : null;

  const name = specifier
    .split("/")
    .slice(0, specifier.startsWith("@") ? 2 : 1)
    .join("/");
  if (name.startsWith("@evalfarm/") && ![...allowed, "util"].includes(name.slice("@evalfarm/".length))) {
    return `${workspace} may not depend on it`;
  }
  if ((ONLY_IN[name] ?? workspace) !== workspace) return `only ${ONLY_IN[name]} may`;
  return dependencies.includes(name) ? null : `${workspace}/package.json does not list it`;
}

export function specifiersIn(source: string): string[] {
  return [...source.matchAll(IMPORT)].map(([, declared, called]) => declared ?? called ?? "");
}

/** @param file relative to the repository's root. */
export function importProblems(file: string, source: string, dependencies: readonly string[]): string[] {
  return specifiersIn(source).flatMap((specifier) => {
    const problem = problemWith(file, specifier, dependencies);
    return problem ? `${file} imports ${specifier}: ${problem}` : [];
  });
}

/** One name stands for one thing, so no two files may export a type of the same name. */
export function duplicateTypeNames(sources: ReadonlyMap<string, string>): string[] {
  const exporters = new Map<string, string>();
  return [...sources].flatMap(([file, source]) =>
    [...source.matchAll(EXPORTED_TYPE)].flatMap(([, name = ""]) => {
      const first = exporters.get(name);
      exporters.set(name, first ?? file);
      return first ? `${file} exports the type ${name}, as ${first} does` : [];
    }),
  );
}
