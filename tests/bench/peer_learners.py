"""peer_learners.py NAME ROWS.npz: times the third-party learner NAME, and prints its metrics as JSON."""
import json
import os
import sys
import tempfile
import time
from typing import Any, Callable

import numpy

CORE_COUNT = len(os.sched_getaffinity(0))
TREE_COUNT = 32
CANDIDATE_DEPTH = 12  # As in ntc-train --paper.


def time_call(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def measure_learner(fit: Callable[[], Callable[[Any], Any]], rows: Any) -> dict[str, float]:
    """`fit` trains, and returns a function that classifies on one core."""
    seconds, predict = time_call(fit)
    test = rows["test_values"]
    predict_seconds, predictions = time_call(lambda: predict(test))
    return {"seconds": seconds, "accuracy": float((predictions == rows["test_classes"]).mean()),
            "microseconds": 1e6 * predict_seconds / len(test)}


def run_extra_trees(rows: Any) -> dict[str, float]:
    from sklearn.ensemble import ExtraTreesClassifier
    forest = ExtraTreesClassifier(TREE_COUNT, n_jobs=CORE_COUNT, random_state=1)
    return measure_learner(lambda: forest.fit(rows["values"], rows["classes"]).set_params(n_jobs=1).predict, rows)


def run_decision_tree(rows: Any) -> dict[str, float]:
    from sklearn.tree import DecisionTreeClassifier
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=CANDIDATE_DEPTH, random_state=1)
    return measure_learner(lambda: tree.fit(rows["values"], rows["classes"]).predict, rows)


def run_lightgbm(rows: Any) -> dict[str, float]:
    from lightgbm import Dataset, train
    options = {"objective": "multiclass", "num_class": int(rows["classes"].max()) + 1, "num_threads": CORE_COUNT,
               "lambda_l2": 1, "verbose": -1, "seed": 1}

    def fit() -> Callable[[Any], Any]:
        booster = train(options, Dataset(rows["values"], rows["classes"]), TREE_COUNT)
        return lambda test: booster.predict(test, num_threads=1).argmax(axis=1)
    return measure_learner(fit, rows)


def run_spark_tree(rows: Any) -> dict[str, float]:
    """The rows are cached and the code is warm, as in the later rounds of a search."""
    from pyspark.ml.classification import DecisionTreeClassifier
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = (SparkSession.builder.master(f"local[{CORE_COUNT}]").config("spark.ui.enabled", "false")
             .config("spark.driver.host", "127.0.0.1").config("spark.driver.memory", "4g").getOrCreate())
    names = [f"c{number}" for number in range(rows["values"].shape[1])]
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        numpy.savetxt(file.name, numpy.column_stack([rows["values"], rows["classes"]]), "%.7g", ",")
        table = spark.read.csv(file.name, ", ".join(f"{name} double" for name in [*names, "label"]))
        cached = VectorAssembler(inputCols=names, outputCol="features").transform(table).select("features",
                                                                                                "label").cache()
        assert cached.count() == len(rows["classes"])
        tree = DecisionTreeClassifier(impurity="entropy", maxDepth=CANDIDATE_DEPTH)
        seconds = min(time_call(lambda: tree.fit(cached))[0] for _ in range(3))
    spark.stop()
    return {"seconds": seconds}


if __name__ == "__main__":
    learners = {learner.__name__.removeprefix("run_"): learner
                for learner in (run_extra_trees, run_decision_tree, run_lightgbm, run_spark_tree)}
    print(json.dumps(learners[sys.argv[1]](dict(numpy.load(sys.argv[2])))))
