"""Computes with scikit-learn and SciPy what evalfarm should report. Reads a request as JSON, and prints the answer."""

import json
import sys

import numpy as np
from scipy import optimize, stats
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

NO_LABEL = "(no label)"


def wilson(hits, size):
    """SciPy's Wilson interval, at the level whose normal quantile is the t quantile that evalfarm uses."""
    if size == 0:
        return None
    level = 1 - 2 * stats.norm.sf(stats.t.ppf(0.975, max(1, size - 1)))
    # From a single case, that level rounds to 1.
    return list(stats.binomtest(hits, size).proportion_ci(level, "wilson")) if level < 1 else None


def classifier(expected, chosen):
    chosen = [NO_LABEL if label is None else label for label in chosen]
    names = sorted({*expected, *chosen} - {NO_LABEL})
    figures = precision_recall_fscore_support(expected, chosen, labels=names, zero_division=0)
    matrix = confusion_matrix(expected, chosen, labels=[*names, NO_LABEL])
    labels = []
    for at, (name, precision, recall, f1, cases) in enumerate(zip(names, *figures)):
        intervals = {
            "precision_interval_95": wilson(matrix[at, at], matrix[:, at].sum()),
            "recall_interval_95": wilson(matrix[at, at], matrix[at].sum()),
        }
        known = {key: interval for key, interval in intervals.items() if interval}
        labels.append({"name": name, "cases": int(cases), "precision": precision, "recall": recall, "f1": f1, **known})
    columns = [*names, None]
    return {
        "labels": labels,
        "confusion": [[names[row], columns[column], int(matrix[row, column])] for row, column in np.argwhere(matrix)],
        "pass_rate": matrix.trace() / matrix.sum(),
        "interval_95": wilson(matrix.trace(), matrix.sum()),
    }


def t_interval(values):
    return list(stats.ttest_1samp(values, 0).confidence_interval(0.95))


def score(values):
    """Finds each end by search: the mean at which the score test rejects, once zeros or ones are mixed in."""
    values, size = np.array(values), len(values)
    mean, quantile = values.mean(), stats.t.ppf(0.975, size - 1)

    def end(extreme):
        def moments(share):
            weights = [*[(1 - share) / size] * size, share]
            mixed = np.average([*values, extreme], weights=weights)
            return mixed, np.average((np.array([*values, extreme]) - mixed) ** 2, weights=weights)

        def excess(share):
            mixed, variance = moments(share)
            return abs(mixed - mean) - quantile * np.sqrt(variance / size)

        return moments(optimize.brentq(excess, 0, 1, xtol=1e-14))[0]

    return {"mean": mean, "interval": [end(0), end(1)], "t": t_interval(values)}


def metric(values):
    """Finds each end by search on Hall's transformation, which evalfarm inverts in closed form."""
    values, size = np.array(values), len(values)
    mean, deviation, seen = values.mean(), values.std(ddof=1), stats.skew(values, bias=False)
    # Positive values are their own sizes, whose skewness would otherwise count too.
    assert values.min() > 0
    skews = [seen, seen * (1 + 5 / size)]
    quantile = stats.t.ppf(0.975, size - 1) / np.sqrt(size)

    def end(target, skew):
        def excess(x):
            return x + skew * x**2 / 3 + skew**2 * x**3 / 27 + skew / (6 * size) - target

        return mean - deviation * optimize.brentq(excess, -100, 100, xtol=1e-14)

    low, high = t_interval(values)
    interval = [
        min(low, *(end(quantile, skew) for skew in skews)) + (values.min() - mean) / size,
        max(high, *(end(-quantile, skew) for skew in skews)) + (values.max() - mean) / size,
    ]
    return {"mean": mean, "interval": interval, "t": [low, high]}


request = json.load(sys.stdin)
answer = {**classifier(request["expected"], request["chosen"]), "score": score(request["scores"])}
json.dump({**answer, "metric": metric(request["metric"])}, sys.stdout)
