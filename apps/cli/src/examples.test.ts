import type { Command } from "commander";
import { expect, test } from "vitest";
import { buildProgram } from "./program.ts";

function commandsIn(parent: Command, path: string[] = []): [string[], Command][] {
  return parent.commands.flatMap((command) => {
    const words = [...path, command.name()];
    return [[words, command], ...commandsIn(command, words)] as [string[], Command][];
  });
}

const paths = commandsIn(buildProgram()).map(([words]) => words.join(" "));

test.each(paths)("%s --help shows examples that the command accepts", (path) => {
  const program = buildProgram();
  let help = "";
  const ran: string[] = [];
  for (const [words, command] of commandsIn(program)) {
    command.configureOutput({ writeOut: (text) => void (help += text) });
    if (command.commands.length === 0) command.action(() => void ran.push(words.join(" ")));
  }
  expect(() => program.parse([...path.split(" "), "--help"], { from: "user" })).toThrow("(outputHelp)");

  const examples = [...help.split("Examples:")[1]!.matchAll(/^ {2}evalfarm (.*)$/gm)].map(
    ([, line]) => line!,
  );
  expect(examples).not.toEqual([]);
  for (const example of examples) program.parse(example.split(" "), { from: "user" });
  expect(ran).toEqual(examples.map(() => expect.stringMatching(`^${path}`)));
});
