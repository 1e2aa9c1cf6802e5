import type { CheckSettings } from "@evalfarm/protocol";
import { asText } from "@evalfarm/util";
import { acceptedAnswers } from "./answers.ts";
import { type Checker, PASS, Ungradable, expectedOf, fail, quoted } from "./checker.ts";
import { resultOf } from "./marked-result.ts";
import { type WrittenNumber, numbersIn } from "./written-numbers.ts";

/** So that 0.1 + 0.2 is 0.3. */
const ROUNDING = 1e-12;

function expectedNumber(text: string): WrittenNumber {
  const { numbers, rest } = numbersIn(resultOf(text));
  const [only, rival] = numbers;
  if (only && !rival && Number.isFinite(only.value) && /^[+\p{Sc}%\s]*$/u.test(rest)) return only;
  throw new Ungradable(
    `its expected answer ${quoted(text)} is not one number. Write it with a decimal point, as in 1234.5, or end a worked answer with a line such as "#### 1234.5"`,
  );
}

export function number({ tolerance = 0, relative_tolerance = 0 }: CheckSettings): Checker {
  const isClose = (found: WrittenNumber, { value, integer }: WrittenNumber): boolean => {
    const allowed = Math.max(tolerance, relative_tolerance * Math.abs(value));
    if (found.integer !== null && integer !== null) {
      return Math.abs(Number(found.integer - integer)) <= allowed;
    }
    const rounding = Number.isInteger(value) && allowed === 0 ? 0 : ROUNDING * Math.abs(value);
    return Math.abs(found.value - value) <= allowed + rounding;
  };
  return (item) => {
    const expected = expectedOf(item);
    const accepted = (acceptedAnswers(expected) ?? [asText(expected).trim()]).map(expectedNumber);
    return (output) => {
      const last = numbersIn(resultOf(output)).numbers.at(-1);
      if (last === undefined) return fail("the output's answer has no number");
      if (accepted.some((answer) => isClose(last, answer))) return PASS;
      return fail(
        Number.isNaN(last.value)
          ? "the output's answer is an expression, not a number"
          : `the output's final number, ${quoted(last.spelling)}, is not the expected one`,
      );
    };
  };
}
