import type { Command } from "commander";

const FARM = "--farm https://farm.example";
const REDIS = "--redis redis://localhost:6379";
const STORE = "--store /var/lib/evalfarm";

/** Each is shown in the help of the command that it starts with. */
const EXAMPLES: readonly string[] = [
  "eval-init tickets --kind classification --cases tickets.csv",
  "review-inputs tickets/eval.toml --output runs/inputs",
  "sweep eval.toml --output runs/baseline",
  "sweep eval.toml --variant small --limit 10 --dry-run",
  "sweep eval.toml --reuse runs/baseline --label reason=new-model --output runs/more",
  "audit eval.toml --output runs/audit",
  "hillclimb-run eval.toml --output runs/climb",
  "regrade runs/baseline --config eval.toml --output runs/regraded",
  "hillclimb-review 00.eval 01.eval 02.eval --held-out split.json --output runs/review",
  "diff before.xml after.xml",
  "diff runs/baseline#small runs/baseline#large",
  "diff 3f9a 7c1e",
  "diff --baseline main runs/current",
  "eval-health runs/baseline --require-healthy",
  "verify runs/climb",
  "view runs",
  "export runs/baseline --csv attempts.csv",
  "judge-packet pairwise runs/before runs/after --output runs/packet",
  "judge-packet grader runs/baseline --output runs/packet",
  "judge-run runs/packet --config judge.toml --output verdicts.json",
  "judge-score runs/packet verdicts.json",
  "trace runs/baseline refund-01 --variant small --repeat 2",
  "doctor",
  "schema operator",
  `runs list ${FARM}`,
  "runs list --name tickets --branch main",
  "runs trend tickets --branch main",
  `runs show 3f9a ${FARM}`,
  `runs watch 3f9a ${FARM}`,
  `runs fetch 3f9a --output runs/climb --apply ${FARM}`,
  `runs cancel 3f9a ${FARM}`,
  `runs resume 3f9a --budget-usd 50 ${FARM}`,
  `runs delete 3f9a ${FARM}`,
  `coordinator ${STORE} ${REDIS}`,
  `worker ${FARM} ${REDIS}`,
  `token create --name ops --role admin ${STORE}`,
  `token list ${FARM}`,
  `token revoke 7c1e02ab ${FARM}`,
  `backup ${STORE} --output /backups/monday`,
  `restore /backups/monday ${STORE}`,
  "migrate --from /var/lib/evalfarm --store postgres://farm@db.example/farm --blobs s3://my-bucket/evalfarm",
];

/** @param path the words that lead to `parent`'s commands. */
export function addExamples(parent: Command, path = ""): void {
  for (const command of parent.commands) {
    const start = `${path}${command.name()} `;
    const lines = EXAMPLES.filter((example) => `${example} `.startsWith(start));
    command.addHelpText("after", `\nExamples:\n${lines.map((line) => `  evalfarm ${line}`).join("\n")}`);
    addExamples(command, start);
  }
}
