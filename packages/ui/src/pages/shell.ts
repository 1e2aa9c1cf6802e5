import { PAGE_START, bodyOf, element } from "../html.ts";
import type { Report } from "../report.ts";
import type { OfflineData } from "./page.ts";

/** A page's bundled script and style. */
export interface Assets {
  script: string;
  style: string;
  /** The SHA-256 of a text, in base64. */
  digest(this: void, text: string): string;
}

function policy({ script, style, digest }: Assets, moreScripts: string): string {
  return `default-src 'none'; script-src 'sha256-${digest(script)}'${moreScripts}; style-src 'sha256-${digest(style)}'; img-src data:; base-uri 'none'; form-action 'none'`;
}

function shell(title: string, head: string, body: string, { script, style }: Assets): string {
  return `${PAGE_START}
${head}
<link rel="icon" href="data:,">
${element("title", title)}
<style>${style}</style>
<div id="root"></div>
${body}
<script>${script}</script>
</html>
`;
}

/**
 * Beside its own script it may load its packs: from the disk, or from where the folder is served.
 * @param packs those that are small enough to stand in the page, by name.
 */
export function reportHtml(
  data: OfflineData,
  report: Report,
  packs: ReadonlyMap<string, string>,
  assets: Assets,
): string {
  const body = [
    `<noscript>${bodyOf(report)}</noscript>`,
    // With no "<" in it, no text can end the element.
    `<script type="application/json" id="data">${JSON.stringify(data).replaceAll("<", "\\u003c")}</script>`,
    ...[...packs].map(([name, base64]) => `<script type="application/gzip" id="${name}">${base64}</script>`),
  ];
  const head = `<meta http-equiv="Content-Security-Policy" content="${policy(assets, " 'self' file:")}">`;
  return shell(data.page.title, head, body.join("\n"), assets);
}

/** The policy goes in a header, as only there can it forbid framing. */
export function dashboardHtml(assets: Assets): { html: string; policy: string } {
  return {
    html: shell("evalfarm", "", "<noscript>The dashboard needs JavaScript.</noscript>", assets),
    policy: `${policy(assets, "")}; connect-src 'self'; frame-ancestors 'none'`,
  };
}
