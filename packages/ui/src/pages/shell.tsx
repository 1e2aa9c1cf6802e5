import { StaticReport, renderDocument } from "../html.tsx";
import type { Report } from "../report.ts";
import type { OfflineData } from "./page.ts";

/** A page's bundled script and style, and the base64 SHA-256 of each. */
export type Assets = Record<"script" | "style" | "scriptHash" | "styleHash", string>;

const NO_FAVICON = <link rel="icon" href="data:," />;

function policyFor({ scriptHash, styleHash }: Assets, moreScripts: string): string {
  return `default-src 'none'; script-src 'sha256-${scriptHash}'${moreScripts}; style-src 'sha256-${styleHash}'; img-src data:; base-uri 'none'; form-action 'none'`;
}

/** A run folder's `index.html`. `packs` are those that are small enough to inline, by name. */
export function reportHtml(
  data: OfflineData,
  report: Report,
  packs: [string, string][],
  assets: Assets,
): string {
  // The other packs are scripts, which are loaded from disk or from wherever the folder is served.
  const policy = policyFor(assets, " 'self' file:");
  // With "<" escaped, no text can close the element.
  const json = JSON.stringify(data).replaceAll("<", "\\u003c");
  return renderDocument(
    { title: data.page.title, policy, head: NO_FAVICON, ...assets },
    <>
      <div id="root" />
      <noscript>
        <StaticReport {...report} />
      </noscript>
      <script type="application/json" id="data" dangerouslySetInnerHTML={{ __html: json }} />
      {packs.map(([name, base64]) => (
        <script type="application/gzip" id={name}>
          {base64}
        </script>
      ))}
    </>,
  );
}

/** The policy is returned for a header, since a meta tag cannot forbid framing. */
export function dashboardHtml(assets: Assets, isLocal: boolean): { html: string; policy: string } {
  const root = (
    <>
      <div id="root" data-source={isLocal ? "folders" : "farm"} />
      <noscript>The dashboard needs JavaScript.</noscript>
    </>
  );
  return {
    html: renderDocument({ title: "evalfarm", head: NO_FAVICON, ...assets }, root),
    policy: `${policyFor(assets, "")}; connect-src 'self'; frame-ancestors 'none'`,
  };
}
