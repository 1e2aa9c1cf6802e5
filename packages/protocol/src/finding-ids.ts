/** The health findings about results, each with the condition that raises it. */
export const RESULT_FINDINGS = {
  incomplete_run: "A run was cancelled or failed before its end.",
  unassessed_attempts: "An attempt ended in `error`, or a check has no result.",
  correlated_errors: "One error message occurs in three or more cases.",
  app_mishaps: "The app crashed, timed out, ran out of memory or printed too much.",
  failed_calls: "A model call of the app was rejected, or the app gave up on it.",
  truncated_outputs: "An attempt or one of its model calls stopped at a token limit.",
  filtered_replies: "The provider filtered a reply, or the model refused.",
  limit_reached: "An attempt stopped at a harness's limit, such as `message_limit` or `time_limit`.",
  inconsistent_grading: "One check both passed and failed the same output of a case.",
  model_mismatch: "Another model answered than was asked for, ignoring provider prefixes and dates.",
  grader_flips: "An output that was graded twice got a different result.",
  self_graded: "A check's judge is the model under test.",
  config_not_applied:
    "Requested reasoning never shows, or variants that should differ send the same settings.",
  model_judge_replaceable:
    "A model judges only JSON or a few short answers, which a plain check could grade. Not a warning.",
  regression_case_failing: 'A case with `suite = "regression"` failed.',
  saturated: "The pass rate is 95% or more (see `--saturation`), on at least 20 cases.",
  always_failing: "A check of a case failed in every attempt, and there were at least two.",
  flaky_checks: "Checks both passed and failed within a run. It is a warning above 10% of them.",
  capability_inversion:
    "A model or effort that is listed later, and so should be stronger, scores lower. It is a warning if significant.",
  noise_exceeds_min_effect: "The resolvable change is larger than `min_effect`.",
  single_attempt: "No case has two assessed attempts, so the noise is unknown. Not a warning.",
} as const;

/** The health findings about a case set, each with the condition that raises it. */
export const CASE_SET_FINDINGS = {
  duplicate_inputs:
    "Cases outside one group share an input. It is a warning if their answers or splits differ.",
  near_duplicate_inputs: "Inputs differ only in punctuation or accents.",
  label_spellings:
    "Short answers differ only in letter case or word separators. It is a warning under `label`.",
  split_groups: "A group lies on two sides of the split.",
  empty_inputs: "A case without `files` has an empty input. Not a warning.",
  unstated_requirement:
    "The grader requires a label or a JSON key that the app's files and input never name.",
  one_sided_behavior: "`expect_action` is always true, or always false.",
  no_real_cases: "No `source` is `production`, `bug_report`, `support_ticket` or `user_traffic`.",
  mostly_synthetic: "Over half of the sources are `synthetic`.",
  adversarial_sampling: "A `model_failure` case has no `difficulty`.",
  traffic_only: "Every source is `user_traffic`. Not a warning.",
  few_cases: "There are fewer than 20 cases. Not a warning.",
  dominant_answer: "Over 60% of five or more cases expect one answer. Not a warning.",
  no_held_out: "The split is known, and no case is held out. Not a warning.",
} as const;
