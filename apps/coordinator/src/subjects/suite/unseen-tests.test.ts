import { expect, test } from "vitest";
import { unseenTestFiles } from "./unseen-tests.ts";

interface Example {
  runner: string;
  tuning: string;
  unseen: string;
  hidden: Record<string, string>;
  shown: Record<string, string>;
}

test.each<Example>([
  {
    runner: "pytest, with classes",
    tuning: "checks.open.TestRoute::test_1",
    unseen: "checks.closed.TestRoute::test_1",
    hidden: { "checks/closed.py": "", "conftest.py": "", "tests/data/a.json": "" },
    shown: { "checks/open.py": "def test_1", "router.py": "" },
  },
  {
    runner: "pytest, with parameters from a file",
    tuning: "test_all::test_route[early-bird]",
    unseen: "test_all::test_route[late-parcel]",
    hidden: {
      "test_all.py": "load(HERE / 'table.csv')",
      "table.csv": "",
      "old.xml": 'name="test_route[late-parcel]"',
    },
    shown: { "labels.csv": "", "prompt.md": "late-parcel" },
  },
  {
    runner: "vitest",
    tuning: "src/a.test.ts::routes > refunds",
    unseen: "src/b.test.ts::routes > parcels",
    hidden: { "src/b.test.ts": "", "src/__snapshots__/b.test.ts.snap": "" },
    shown: { "src/a.test.ts": 'describe("routes")', "src/b.ts": "function parcels() {}" },
  },
  {
    runner: "JUnit",
    tuning: "com.shop.OpenTest::routes",
    unseen: "com.shop.ClosedTest$Inner::routes",
    hidden: { "src/test/java/com/shop/ClosedTest.java": "" },
    shown: { "src/test/java/com/shop/OpenTest.java": "", "src/main/java/com/shop/Router.java": "" },
  },
  {
    runner: "go test",
    tuning: "example.org/shop::TestRefund",
    unseen: "example.org/shop::TestParcel",
    hidden: { "shop_test.go": "func TestParcel" },
    shown: { "shop.go": "" },
  },
  {
    runner: "a script of one's own",
    tuning: "test::case 1",
    unseen: "test::case 2",
    hidden: { "check.mjs": "" },
    shown: { "router.mjs": "" },
  },
])("the files of unseen tests are found for $runner", async ({ tuning, unseen, hidden, shown }) => {
  const texts = { ...hidden, ...shown };
  const found = await unseenTestFiles(
    Object.keys(texts).map((path) => ({ kind: "file", path, hash: "", size: 0, executable: false })),
    ({ path }) => Promise.resolve(texts[path] ?? ""),
    {
      tests: [
        { id: tuning, split: "tuning" },
        { id: unseen, split: "held_out" },
      ],
      command: ["node", "check.mjs"],
      isWanted: (path) => path === "prompt.md",
    },
  );
  expect(found).toEqual(new Set(Object.keys(hidden)));
});
