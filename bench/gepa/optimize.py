"""Runs the `gepa` package with its defaults. The process that started this one plays the task and the proposer."""

import json
import sys

import gepa
from gepa.core.adapter import EvaluationBatch


def ask(**request):
    print(json.dumps(request), flush=True)
    return json.loads(sys.stdin.readline())


class Adapter:
    def evaluate(self, batch, candidate, capture_traces=False):
        scores = ask(evaluate=candidate["prompt"], cases=batch)
        return EvaluationBatch(scores, scores, list(zip(batch, scores)) if capture_traces else None)

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return {"prompt": [{"case": case, "score": score} for case, score in eval_batch.trajectories]}

    def propose_new_texts(self, candidate, reflective_dataset, components_to_update):
        failures = [row["case"] for row in reflective_dataset["prompt"] if row["score"] < 1]
        return {"prompt": ask(propose=candidate["prompt"], cases=failures)}


class Silent:
    def log(self, message):
        pass


for line in sys.stdin:
    result = gepa.optimize({"prompt": "0"}, adapter=Adapter(), logger=Silent(), **json.loads(line))
    scores = result.val_aggregate_scores
    print(json.dumps({"best": result.best_candidate["prompt"], "claimed": scores[result.best_idx] - scores[0]}), flush=True)
