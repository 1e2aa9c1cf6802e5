// Tasks whose cases fall into topics that no optimiser is told of, with an endless supply of proposals.
import { sum } from "@evalfarm/util";
import { type App, type Edit, MEAN_LOGIT, sampling, trueRate } from "./app.ts";

const TOPICS = 6;
/** Of the topics' logits, and of the cases' within a topic. Together they vary as in the other simulations. */
const DEVIATION = Math.SQRT2;
const [HELPFUL_SHARE, HARMFUL_SHARE] = [0.15, 0.4];

export const withTopics: Edit = (app, random) => {
  const topics = Array.from({ length: TOPICS }, () => random.normal(MEAN_LOGIT, DEVIATION));
  const logits = app.logits.map((_, at) => random.normal(topics[at % TOPICS] ?? 0, DEVIATION));
  return { ...app, logits, topics };
};

/** The pass rate on new cases of the same topics. */
export function topicRate({ topics = [] }: App): number {
  return sum(topics, (mean) => trueRate(mean, sampling, DEVIATION)) / TOPICS;
}

/** What an edit adds to the logits of the topic that it aims at, of one other topic, and of all. */
type Effect = Partial<Record<"aimed" | "other" | "all", number>>;

function proposing(helpful: Effect, useless: Effect, harmful: Effect): Edit {
  return (app, random, { failures }) => {
    const luck = random.uniform();
    const effect = luck < HELPFUL_SHARE ? helpful : luck < 1 - HARMFUL_SHARE ? useless : harmful;
    const { aimed = 0, other = 0, all = 0 } = effect;
    const aim = (failures[random.below(failures.length)] ?? random.below(TOPICS)) % TOPICS;
    const victim = (aim + 1 + random.below(TOPICS - 1)) % TOPICS;
    const shift = (logit: number, at: number): number =>
      logit + all + (at % TOPICS === aim ? aimed : at % TOPICS === victim ? other : 0);
    return {
      ...app,
      logits: app.logits.map(shift),
      topics: app.topics?.map(shift),
      isUseless: effect === useless,
    };
  };
}

/**
 * Each proposer aims at the topic of one of the failures that it was shown. At the baseline, a helpful edit of any kind
 * is worth about 5 points, and a harmful one costs as much.
 */
export const TOPIC_PROPOSERS: Readonly<Record<string, Edit>> = {
  "move all cases a little": proposing({ all: 0.4 }, {}, { all: -0.4 }),
  "mend a cluster": proposing({ aimed: 2.5 }, {}, { other: -2.5 }),
  "trade one cluster for another": proposing(
    { aimed: 4, other: -1 },
    { aimed: 1.5, other: -1.5 },
    { aimed: 1, other: -4 },
  ),
};
