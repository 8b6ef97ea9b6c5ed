import numpy as np
import pytest
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

from sparkcart import SparkCartError
from sparkcart.spark.scoring import explaining_arrow
from tests.ml.made_models import bushy_tree, made_model, on_vector
from tests.random_trees import CODED_COLUMNS, COLUMNS, plain_leaf, random_rows, random_tree
from tests.report.test_shapley import explained
from tests.spark.test_scoring import frame_of

SCHEMA = ", ".join(f"c{place} {feature.dtype}" for place, (feature, *_) in enumerate(COLUMNS))


@pytest.mark.parametrize("through_pandas", [False, True])
def test_spark_gives_the_kernels_values_and_leaves_the_rest(spark, monkeypatch, through_pandas):
    if through_pandas:
        monkeypatch.delattr(F, "arrow_udf", raising=False)
    tree, rows = random_tree(3, 60, surrogates=True), random_rows(3, 120)
    df = spark.createDataFrame([tuple(row.values()) for row in rows.to_pylist()], SCHEMA).toDF(*rows.column_names)
    df = df.coalesce(1).withMetadata("zip", {"kept": 1})
    result = made_model(tree).explain(df)
    assert result.schema.fields[:-3] == df.schema.fields
    assert result.schema["contributions"].metadata == {"comment": "Explains the probability of y = yes"}

    shapley, expected = explained(tree, rows)
    names, scored_rows = [tree.features[column].name for column in shapley.columns], result.collect()
    assert [row['big "n"'] for row in scored_rows] == rows['big "n"'].to_pylist()
    assert np.array([[row.contributions[name] for name in names] for row in scored_rows]) == pytest.approx(expected)
    totals = [row.baseline + sum(row.contributions.values()) for row in scored_rows]
    assert totals == pytest.approx(tree.predictProbability(rows)[:, 1])
    assert all(names[strongest] in row.reasons[0] for row, strongest in zip(scored_rows, abs(expected).argmax(1)))


def test_one_leaf_gives_zeros_and_no_reasons(spark):
    tree = random_tree(0, 0, ())
    row = made_model(tree).explain(spark.range(0, 1, 1, 2)).collect()[0]
    assert (row.baseline, row.reasons) == (tree.value[0, 0], [])
    assert row.contributions == {feature.name: 0 for feature in tree.features}


def test_a_wide_vector_lists_only_the_slots_that_split(spark):
    tree = on_vector(bushy_tree(3, 1500))
    df = spark.createDataFrame([(Vectors.sparse(1500, {}), "kept")], ["features", "reasons"]).coalesce(1)
    with pytest.raises(SparkCartError, match="reasonsCol is 'reasons', but the table already has"):
        made_model(tree).explain(df)
    row = made_model(tree).explain(df, contributionsCol="shap", reasonsCol="").first()
    assert row.asDict().keys() == {"features", "reasons", "shap", "baseline"}
    assert row.shap.keys() == {tree.features[column].name for column in tree.structure.columns()}


def test_explaining_runs_nothing_until_asked(spark):
    failing = spark.range(3).select(F.raise_error("read").cast("double").alias("x0"))
    assert made_model(bushy_tree(4, 1)).explain(failing).columns == ["x0", "contributions", "baseline", "reasons"]


def test_a_task_reads_all_its_input_before_it_writes(monkeypatch):
    monkeypatch.setattr(explaining_arrow, "_SPOOL_BYTES", 1000)
    sent = [random_rows(seed).to_batches()[0].columns for seed in range(3)]
    unread = iter(sent)
    spooled = explaining_arrow._read_to_the_end(unread)
    first = next(spooled)
    assert next(unread, None) is None
    assert [batch.columns[2:] for batch in (first, *spooled)] == [columns[2:] for columns in sent]  # no NaN there


def test_codes_are_explained_as_missing_and_reasons_keep_to_a_direction(spark, tmp_path):
    tree, rows = random_tree(1, 30, columns=CODED_COLUMNS), random_rows(1, 100, CODED_COLUMNS)
    model, df = made_model(tree), frame_of(spark, rows, tmp_path)
    result = (
        model.explain(df, direction="raises", maxReasons=2).select("baseline", "contributions", "reasons").collect()
    )
    totals = [row.baseline + sum(row.contributions.values()) for row in result]
    assert totals == pytest.approx(tree.value[[plain_leaf(tree, row) for row in rows.to_pylist()], 1])
    for row in result:
        raising = sorted((name for name, push in row.contributions.items() if push > 1e-12), key=row.contributions.get)
        assert [reason.split()[0] for reason in row.reasons] == raising[::-1][:2]
    with pytest.raises(SparkCartError, match="Did you mean 'maxReasons'"):
        model.explain(df, max_reasons=2)
