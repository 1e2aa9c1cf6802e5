import { expect, test } from "vitest";
import { gradeOutput } from "./grade.test-support.ts";

async function passes(output: string, expected: string): Promise<boolean | null | undefined> {
  return (await gradeOutput("number", output, { expected }))?.pass;
}

const raw = String.raw;

test.each([
  [raw`a loss of -\$61.50`, "-61.5", "61.5"],
  [raw`$3{,}200{,}000$`, "3200000", "0"],
  [raw`$48\,600$`, "48600", "600"],
  [raw`$1,\!250$`, "1250", "250"],
  ["48\u202f600 km", "48600", "600"],
  ["-€1 250 000", "-1250000", "0"],
  ["They sold 12 500 tickets.", "12500", "500"],
  ["123 456 789.5", "123 456 789.5", "789.5"],
  ["On day 3 120 came.", "120", "3120"],
  ["In 2020 300 came.", "300", "2020300"],
  ["5 10 100 200", "200", "10100200"],
  ["a non-negative 5", "5", "-5"],
  ["It is minus 7.", "-7", "7"],
  ["$x = - 5$", "-5", "5"],
  [raw`\boxed{- \frac{1}{2}}`, "-0.5", "0.5"],
  [raw`\boxed{x = 2 + 3 = 5}`, "5", "3"],
  ["It is 42.¹", "42", "1"],
  ["level_3", "3", "0"],
  ["90°", raw`\boxed{90^\circ}`, "9"],
  ["Answer: Ann sells 9 eggs a day.\nAt $2 each she makes $18.", "18", "9"],
  ["Answer: 18\n\nWait, that leaves two out. It is 20.", "20", "18"],
  ["Answer: 5\nFinal answer: 3 + 4 = 7", "7", "5"],
  ["Answer:\n**42**\nThat took 3 steps.", "42", "3"],
  ["So the answer is $4.50. That took 3 steps.", "4.5", "3"],
  ["The answer is 3 times 6, or 18.", "18", "3"],
  ["If the answer is 5, none are left. It is 7.", "7", "5"],
  [raw`<think>Perhaps \boxed{5}.</think> It is 6.`, "6", "5"],
  [raw`I was to use \boxed{}. It is 42.`, "42", "0"],
  ["₹2,50,000", "250000", "50000"],
  ["It is \u201319.", "-19", "19"],
  ["It is -**19**", "-19", "19"],
  ["It is negative 19.", "-19", "19"],
  ["答案是－１９。", "-19", "19"],
  ["between 5%\u20138%", "8", "-8"],
  ["2¾ cups", "2.75", "4"],
  ["2 3/4 cups", "2.75", "0.75"],
  [raw`$2\frac{3}{4}$`, "11/4", "5.75"],
  [raw`$x = -\dfrac{5}{8}$`, "-0.625", "0.625"],
  [raw`$\frac{-5}{8}$`, "-0.625", "8"],
  [raw`\tfrac15`, "0.2", "15"],
  ["It is 125/100.", "1.25", "100"],
  ["on 3/4/2021", "2021", "0.75"],
  ["14 m²", "14", "2"],
  ["14 m3", "14", "3"],
  [raw`$9.8\,\text{m/s}^{2}$`, "9.8", "2"],
  ["14 m$^2$", "14", "2"],
  [raw`6 moles of H_{2}O`, "6", "2"],
  [raw`$6.02 \times 10^{23}$`, "6.02e23", "23"],
  ["4 × 10⁻³", "0.004", "-3"],
  ["The area is 78.5 (using π).", "78.5", "3.14"],
  ["2^8", "256", "8"],
  ["$1.1 million", "1100000", "1.1"],
  [raw`\boxed{\frac{7}{20}} after 4 draws`, "0.35", "4"],
  [raw`\boxed{5}. No, wait: \boxed{\text{6 eggs}} in 2 nests`, "6", "5"],
  ["#### 31\nThat took 2 steps.", "31", "2"],
  ["#### 1. Add\nIt makes 31.", "31", "1"],
  ["**Final answer:** 31 (from 2 sums)", "31", "2"],
  ["Answer: we start from 4 and 5.\nThey make 9.", "9", "5"],
  ["<answer>31</answer> in 2 steps", "31", "2"],
  ["18,446,744,073,709,551,617.0", "18446744073709551617", "18446744073709551616"],
  ["She has 1200.", "40 * 30 = <<40*30=1200>>1200\n#### 1,200", "1200 / 2 = 600\n#### 600"],
  ["0.5", raw`Of 4, 2 are red: $\boxed{\frac{1}{2}}$.`, raw`It is $\boxed{2}$, not 0.5.`],
])("the final number in %s is %j, not %j", async (output, right, wrong) => {
  expect([await passes(output, right), await passes(output, wrong)]).toEqual([true, false]);
});

test.each([
  raw`3\sqrt{2}`,
  raw`2\pi`,
  raw`\frac{x}{2}`,
  "√2",
  "π/2",
  raw`2 tries gave \boxed{none}`,
  raw`\boxed{3x + 2}`,
  raw`\boxed{(1, 2)}`,
])("the digits in %s are not its value", async (output) => {
  expect(await passes(output, "2")).toBe(false);
});
