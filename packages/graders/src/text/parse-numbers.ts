export interface ParsedNumber {
  /** The matched text. */
  spelling: string;
  /** NaN for an expression that is not evaluated, such as a root. */
  value: number;
  /** The exact value of a plain integer, which a double holds only up to 2^53. */
  integer: bigint | null;
}

/** Placeholder for an expression, such as a root or a multiple of π, whose digits are not its value. */
export const EXPRESSION = "√";
const SCALES: Readonly<Record<string, number>> = { thousand: 3, million: 6, billion: 9, trillion: 12 };

/** Applied in order, these reduce LaTeX, Markdown and typography to the notation that `NUMBER` reads. */
const REWRITES: readonly [RegExp, (match: string, ...groups: string[]) => string][] = [
  // Drop footnote marks and degree signs.
  [/(?<=[.,;])[⁰¹²³⁴-⁹]+|\^\{?\\circ\}?|°/g, () => ""],
  [/[⁻⁺]?[⁰¹²³⁴-⁹]+/g, (power) => `^${power.normalize("NFKC")}`],
  [/(\d?)([¼-¾⅐-⅞])/g, (_, whole, part) => `${whole && `${whole} `}${part.normalize("NFKC")}`],
  [/[！-～]/g, (wide) => (wide === "，" ? ", " : wide.normalize("NFKC"))],
  [/[‐-–−]|(?:(?<![\p{L}-])negative|(?<=\bis )minus|(?<== )-) (?=\p{Sc}?\d|\\)/giu, () => "-"],
  [/⁄/g, () => "/"],
  [/\\(?:text\w*|math\w+|mbox)\s*\{([^{}]*)\}/g, (_, content) => content],
  [/\\(?:left|right|displaystyle)\b|\\!|\\(?=[$%])|(?<!\d)\*\*|\*\*(?!\d)/g, () => ""],
  [/\{([,.])\}/g, (_, mark) => mark],
  [/(?<=\d)(?:\\[,; ]|[\u00a0\u2009\u202f'’_])(?=\d{3}(?!\d))/g, () => ","],
  // A plain space is a thousands separator too, except after a count such as "day 3" or in a list of numbers.
  [
    /(?<![\p{L}\d.,]|\d |\b(?:step|day|week|month|year|round|page) )\d{1,3}(?: \d{3}){1,5}(?! ?\d)/giu,
    (groups) => groups.replaceAll(" ", ","),
  ],
  [/\\[,; ]/g, () => " "],
  [/\^\{([-+]?\d+)\}|\^\(([-+]?\d+)\)/g, (_, braced, bracketed) => `^${braced ?? bracketed}`],
  // Drop the exponent of a unit (cm^2) and subscripts (x_1).
  [/(?<=\p{L}\$?)(?:\^[-+]?\d+|(?<!\p{L}{3})_\d+|_\{\d+\})|(?<=\b(?:[cdkm]?m|ft|in|s|CO))[23]\b/gu, () => ""],
  // Drop a π that is only mentioned, as in "using π".
  [/(?<=\b(?:using|with|for) \$?)(?:\\pi\b|π)/g, () => ""],
  [/(?:\\sqrt(?:\[\d\])?|√|\bsqrt)\s?(?:\{[^{}]*\}|\([^()]*\)|\d+)|\\pi\b|π/g, () => EXPRESSION],
  [
    /(\d?) ?\\[dt]?frac\s*(?:\{([^{}]*)\}|(\d))\s*(?:\{([^{}]*)\}|(\d))/g,
    (match, whole, above, aboveDigit, below, belowDigit) => {
      const fraction = `${(above ?? aboveDigit).trim()}/${(below ?? belowDigit).trim()}`;
      const space = whole || match.startsWith(" ") ? " " : "";
      return whole + space + (/^-?[\d.,]+\/[\d.,]+$/.test(fraction) ? fraction : EXPRESSION);
    },
  ],
  [/(?<=\d)\s?(?:\\times|\\cdot|[×·x*])\s?10\^(?=[-+]?\d)/g, () => "e"],
];

/** A comma is never a decimal mark. It groups digits in threes, or Indian-style as in 1,00,000. */
const DECIMAL = String.raw`(?:\d{1,3}(?:,\d{2}){0,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?`;
/** A dash after a word or number is a hyphen, not a minus sign, except in scripts with no spaces between words. */
const MINUS = String.raw`(?:(?<![\p{L}\p{N}%)])|(?<=[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]))-\p{Sc}?`;
const NUMBER = new RegExp(
  `${EXPRESSION}(?: ?/ ?\\d+)?|(?<minus>${MINUS})?(?:` +
    // A fraction. With a third part, as in 1/2/2024, it is a date.
    String.raw`(?:(?<whole>\d+) (?=\d{1,2}/))?(?<![\d/])(?<above>${DECIMAL}) ?/ ?(?<below>${DECIMAL})(?![\d/])|` +
    String.raw`(?<digits>${DECIMAL})(?:e(?<exponent>[-+]?\d+)|\^(?<power>[-+]?\d+)| (?<scale>${Object.keys(SCALES).join("|")})\b)?)`,
  "giu",
);

function toNumber({ 0: spelling, groups = {} }: RegExpMatchArray): ParsedNumber {
  const part = (name: string): string | undefined => groups[name]?.replaceAll(",", "");
  const sign = part("minus") === undefined ? 1 : -1;
  const digits = part("digits");
  if (digits === undefined) {
    const value = Number(part("whole") ?? 0) + Number(part("above")) / Number(part("below"));
    return { spelling, value: sign * value, integer: null };
  }
  const exponent = part("exponent") ?? SCALES[part("scale")?.toLowerCase() ?? ""];
  const power = part("power");
  const whole = (exponent ?? power) === undefined ? /^(\d+)(?:\.0+)?$/.exec(digits)?.[1] : undefined;
  return {
    spelling,
    value: sign * Number(`${digits}e${exponent ?? 0}`) ** Number(power ?? 1),
    integer: whole === undefined ? null : BigInt(sign) * BigInt(whole),
  };
}

/** Every number in a text, in order, and the text that is left without them. */
export function numbersIn(text: string): { numbers: ParsedNumber[]; rest: string } {
  const reduced = REWRITES.reduce((current, [pattern, rewrite]) => current.replace(pattern, rewrite), text);
  return { numbers: [...reduced.matchAll(NUMBER)].map(toNumber), rest: reduced.replace(NUMBER, "") };
}
