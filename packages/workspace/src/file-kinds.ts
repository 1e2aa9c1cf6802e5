import type { Matcher } from "@evalfarm/util";

function matching(pattern: RegExp): Matcher {
  return (path) => pattern.test(path);
}

/** Whether the path is in an installed package. These are published third-party code, and often most of a workspace's files. */
export const isDependency: Matcher = matching(
  /(?:^|\/)(?:node_modules|site-packages|dist-packages|\.?venv|pyvenv\.cfg|\.yarn|\.tox)(?:\/|$)/,
);

export const isBuildOutput: Matcher = matching(/(?:^|\/)(?:dist|build|out|target|bin|lib|vendor|\.next)\//);

export const isInTestFolder: Matcher = matching(
  /(?:^|\/)(?:tests?|testing|specs?|e2e|t|__tests__|__snapshots__|testdata|fixtures)\//i,
);

export const isCode: Matcher = matching(
  /\.(?:py[ix]?|[cm]?[jt]sx?|sh|bash|go|rs|rb|java|kt|scala|cs|php|pl|lua|swift|[ch](?:pp)?|cc|exs?|r|vue|svelte)$/i,
);

export const isProse: Matcher = matching(
  /\.(?:mdx?|markdown|txt|rst|adoc|html?|tex|docx|odt|pptx|epub|pdf)$/i,
);

/** Images, audio, model weights and compiled libraries, which are large and have no text to search. */
export const isMedia: Matcher = matching(
  /\.(?:png|jpe?g|gif|webp|bmp|ico|tiff?|mp[34]|wav|flac|ogg|mov|webm|mkv|woff2?|[ot]tf|safetensors|gguf|onnx|pth?|ckpt|so|dylib|dll|wasm|node|jar|whl)$/i,
);

/** Whether one of a command's arguments names this path. */
export function isNamedIn(command: readonly string[], path: string): boolean {
  const words = command.flatMap((argument) => [argument, ...argument.split(/[\s=;'"<>|&()]+/)]);
  return words.some((word) => word.replace(/^(?:\{workspace\}|\/workspace|\.)\//, "") === path);
}
