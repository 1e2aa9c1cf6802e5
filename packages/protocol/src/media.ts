// Finds images and other files that are inlined in a text as base64. The report's page bundles this file.
import { formatBytes } from "@evalfarm/util";

/** How each kind of file starts in base64. Each API keeps the data under another key, so the content tells. */
const IMAGE_STARTS = { png: "iVBORw0KGgo", jpeg: "/9j/", gif: "R0lGOD", webp: "UklGR.{6}XRUJQ" };
const PDF_START = "JVBERi0";
/** No image is smaller, and a path or a word may begin like one. */
const MIN_CHARS = 32;

const IMAGE_TYPES = Object.entries(IMAGE_STARTS).map(
  ([type, start]) => [type, new RegExp(`^${start}`)] as const,
);
const STARTS = [...Object.values(IMAGE_STARTS), PDF_START].join("|");
const INLINE_DATA = new RegExp(
  String.raw`(?:data:[\w/+.=;-]{0,100};base64,|(?=${STARTS})(?<=^|"))([A-Za-z\d+/]+=*)`,
  "g",
);

/** Stands in a traced call for an image that an earlier call has. */
export const REPEATED_IMAGE = "[an image that an earlier call shows]";

export interface InlineFile {
  base64: string;
  /** Set for a raster image, whatever type its sender declared. So an SVG, which may hold scripts, has none. */
  imageType: string | undefined;
}

export function describeInlineFile({ base64, imageType }: InlineFile): string {
  const size = formatBytes(Math.floor((base64.length * 3) / 4));
  return `[${imageType ? `${imageType.toUpperCase()} image` : "file"} of ${size}]`;
}

/** Replaces each data URL, and each JSON string that is an image or a PDF. One that `replace` declines stays. */
export function replaceInlineFiles(
  text: string,
  replace: (file: InlineFile) => string | undefined = describeInlineFile,
): string {
  return text.replace(INLINE_DATA, (whole, base64: string) => {
    if (base64.length < MIN_CHARS) return whole;
    const [imageType] = IMAGE_TYPES.find(([, start]) => start.test(base64)) ?? [];
    return replace({ base64, imageType }) ?? whole;
  });
}

/** A text with its files named in place of their data, and its distinct images as data URLs. */
export function splitImages(whole: string): { text: string; images: string[] } {
  const images = new Set<string>();
  const text = replaceInlineFiles(whole, (file) => {
    if (file.imageType) images.add(`data:image/${file.imageType};base64,${file.base64}`);
    return describeInlineFile(file);
  });
  return { text, images: [...images] };
}
