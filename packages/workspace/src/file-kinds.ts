const DEPENDENCY =
  /(?:^|\/)(?:node_modules|site-packages|dist-packages|\.?venv|pyvenv\.cfg|\.yarn|\.tox)(?:\/|$)/;
const BUILD = /(?:^|\/)(?:dist|build|out|target|bin|lib|vendor|\.next)\//;
const TEST_FOLDER = /(?:^|\/)(?:tests?|testing|specs?|e2e|t|__tests__|__snapshots__|testdata|fixtures)\//i;
const CODE =
  /\.(?:py[ix]?|[cm]?[jt]sx?|sh|bash|go|rs|rb|java|kt|scala|cs|php|pl|lua|swift|[ch](?:pp)?|cc|exs?|r|vue|svelte)$/i;
const PROSE = /\.(?:mdx?|markdown|txt|rst|adoc|html?|tex|docx|odt|pptx|epub|pdf)$/i;
const MEDIA =
  /\.(?:png|jpe?g|gif|webp|bmp|ico|tiff?|mp[34]|wav|flac|ogg|mov|webm|mkv|woff2?|[ot]tf|safetensors|gguf|onnx|pth?|ckpt|so|dylib|dll|wasm|node|jar|whl)$/i;

/** Whether the path is in an installed package. These are published third-party code, and often most of a workspace's files. */
export function isDependency(path: string): boolean {
  return DEPENDENCY.test(path);
}

export function isBuildOutput(path: string): boolean {
  return BUILD.test(path);
}

export function isInTestFolder(path: string): boolean {
  return TEST_FOLDER.test(path);
}

export function isCode(path: string): boolean {
  return CODE.test(path);
}

export function isProse(path: string): boolean {
  return PROSE.test(path);
}

/** Images, audio, model weights and compiled libraries, which are large and have no text to search. */
export function isMedia(path: string): boolean {
  return MEDIA.test(path);
}

/** Whether one of a command's arguments names this path. */
export function isNamedIn(command: readonly string[], path: string): boolean {
  const words = command.flatMap((argument) => [argument, ...argument.split(/[\s=;'"<>|&()]+/)]);
  return words.some((word) => word.replace(/^(?:\{workspace\}|\/workspace|\.)\//, "") === path);
}
