import { foldersAbove } from "@evalfarm/util";

/** A file's text before the app's edits and after them, where it exists. */
export type ReadVersions = (path: string) => Promise<string[]>;

/** Files that configure or make up a test runner. */
const OF_THE_RUNNER = [
  /(?:^|\/)(?:conftest\.py|\.?pytest\.(?:ini|toml)|(?:site|user)customize\.py|noxfile\.py|[^/]*-info\/entry_points\.txt)$/,
  /(?:^|\/)(?:(?:jest|vitest|playwright|ava|karma)\.(?:conf|config|setup|workspace)\.\w+|\.mocharc\.\w+|\.rspec|phpunit\.xml[.\w]*|nextest\.toml|junit-platform\.properties|run[-_]?tests?\.\w+)$/,
  /(?:^|\/)(?:node_modules\/(?:\.bin|@?(?:jest|vitest|mocha)[^/]*)|site-packages\/(?:_?pytest[^/]*|pluggy))\/|-packages\/[^/]*\.pth$/,
  // `python -m` looks in the working folder first.
  /^(?:_?pytest|pluggy|unittest|nose2|xmlrunner)(?:\.pyc?$|\/)/,
];
const INTERPRETER = /(?:^|\/)(?:\{python\}|\{node\}|python[\d.]*|node|(?:ba|da|z)?sh|ruby|perl)$/;

const ALWAYS_TESTS = /^tests?\/|(?:^|\/)(?:__tests__|__snapshots__|__mocks__|testdata)\/|_test\.go$/;
const TEST_FOLDER = /(?:^|\/)(?:tests?|specs?)$/;
const TEST_NAME = /(?:^|\/)(?:test[_-][^/]*|tests?|[^/]*[._-](?:test|spec)|[^/]*(?:Tests?|Spec))\.\w+$/;
const SOURCE =
  /\.(?:py|[cm]?[jt]sx?|go|rs|java|kt|scala|rb|php|cs|c|cc|cpp|h|hpp|swift|exs?|dart|lua|sh|bats)$/;
const DEFINES_TESTS =
  /^[ \t]*(?:(?:async )?(?:def|(?:public )?function) test|(?:RSpec\.)?(?:describe|it|test)(?:\.\w+)*(?:\(\s*| )["'`[]|RSpec\.describe|@(?:Parameterized)?Test\b|@test |#\[(?:\w+::)?test\]|\[(?:Fact|Theory|Test\w*)\]|TEST(?:_\w+)?\()/m;
const ASSERTS = /assert|expect|should|raises|\bfail|\bt\.\w+\(/i;
/** A script with no test functions, which runners of JavaScript take as one test. */
const SCRIPT_OF_ASSERTS = /\.(?:test|spec)\.[cm]?[jt]sx?$/;

/** The program or script that the command starts, as a path in the working folder. */
function scriptOf([program = "", ...rest]: readonly string[]): string {
  const at = rest.findIndex((word) => !word.startsWith("-"));
  const takesScript = INTERPRETER.test(program) && !/^-(?:m|c|-test)$/.test(rest[at - 1] ?? "");
  return (takesScript ? (rest[at] ?? program) : program).replace(/^(?:\{workspace\}|\.)\//, "");
}

/**
 * Tells the files that make up a task's tests from the code under test. A name alone does not:
 * `ab_test.py` and `django/test/client.py` are source.
 */
export class TestFiles {
  readonly #paths: readonly string[];
  readonly #hidden: ReadonlySet<string>;
  readonly #script: string;
  readonly #read: ReadVersions;
  readonly #folders = new Map<string, Promise<boolean>>();

  /** @param paths the files that the app was given. @param hidden those that only the grader has. */
  constructor(
    paths: readonly string[],
    hidden: readonly string[],
    command: readonly string[],
    read: ReadVersions,
  ) {
    this.#paths = [...hidden, ...paths];
    this.#hidden = new Set(hidden);
    this.#script = scriptOf(command);
    this.#read = read;
  }

  async has(path: string): Promise<boolean> {
    if (path === this.#script || [ALWAYS_TESTS, ...OF_THE_RUNNER].some((pattern) => pattern.test(path))) {
      return true;
    }
    if (await this.#isTest(path)) return true;
    if (this.#hasTestBeside(path)) return false;
    for (const folder of foldersAbove(path).filter((above) => TEST_FOLDER.test(above))) {
      const holdsTests = this.#folders.get(folder) ?? this.#holdsTests(folder);
      this.#folders.set(folder, holdsTests);
      if (await holdsTests) return true;
    }
    return false;
  }

  async #isTest(path: string): Promise<boolean> {
    const isNamed = TEST_NAME.test(path);
    // Python's runners go by a file's name. Others take whatever is in the folder.
    const isInFolder = !path.endsWith(".py") && foldersAbove(path).some((folder) => TEST_FOLDER.test(folder));
    if (!SOURCE.test(path) || !(isNamed || isInFolder)) return false;
    if (isNamed && this.#hidden.has(path)) return true;
    const texts = await this.#read(path);
    return texts.some(
      (text) => ASSERTS.test(text) && (DEFINES_TESTS.test(text) || SCRIPT_OF_ASSERTS.test(path)),
    );
  }

  /** Such as `spec/parser.go` with `spec/parser_test.go`: that folder is a package which keeps its tests beside it. */
  #hasTestBeside(path: string): boolean {
    const [, dir = "", name, ext] = /^(.*)\/([^/]+)(\.\w+)$/.exec(path) ?? [];
    if (!/(?:^|\/)(?:test|spec)(?:\/|$)/.test(dir)) return false;
    const tests = [`test_${name}`, `${name}_test`, `${name}.test`, `${name}.spec`];
    return ext === ".go" || tests.some((test) => this.#paths.includes(`${dir}/${test}${ext}`));
  }

  async #holdsTests(folder: string): Promise<boolean> {
    for (const path of this.#paths) {
      if (path.startsWith(`${folder}/`) && (await this.#isTest(path))) return true;
    }
    return false;
  }
}

/** False for code and prose. Any other file, such as a Makefile, might steer a test runner. */
export function maySteerTests(path: string): boolean {
  return (
    !(SOURCE.test(path) || /\.(?:md|rst)$|(?<!CMakeLists)\.txt$/.test(path)) ||
    /(?:\.conf(?:ig)?|rc)\.[cm]?[jt]s$|\.sh$/.test(path)
  );
}
