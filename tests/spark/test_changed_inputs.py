"""Scoring a table that holds the same facts as training did, in another form."""

import pyarrow.parquet as pq
import pytest
from pyspark.ml.feature import Bucketizer, OneHotEncoder, StringIndexer
from pyspark.sql import functions as F

from sparkcart import CARTClassifier, SparkCartError
from tests.ml.made_models import bushy_tree, made_model, on_vector
from tests.spark.test_inputs import FULL, assembled, assert_every_scorer_gives_the_label, column

LABELS = {"basic": 0, "pro": 1, "gold": 0, "new": 0}  # an unseen level follows the larger child


def indexed(spark, form, **counts):
    rows = [(plan, 0.0, LABELS[plan]) for plan, count in counts.items() for _ in range(count)]
    frame = spark.createDataFrame(rows, "plan string, flat double, label int").coalesce(1)
    frame = StringIndexer(inputCol="plan", outputCol="index").fit(frame).transform(frame).drop("plan")
    if form == "one-hot":
        frame = OneHotEncoder(inputCol="index", outputCol="hot").fit(frame).transform(frame)
    return frame if form == "column" else assembled(frame, ["hot" if form == "one-hot" else "index", "flat"])


@pytest.mark.parametrize("form", ["column", "vector", "one-hot"])
def test_an_indexer_fitted_again_is_followed_by_its_names(spark, form):
    model = CARTClassifier(**FULL).fit(indexed(spark, form, basic=6, pro=4, gold=2))
    later = indexed(spark, form, pro=3, new=2, basic=1)
    rows = model.explain(model.transform(later)).collect()
    assert [row.prediction for row in rows] == [row.label for row in rows]
    assert ("hot_pro = 1" if form == "one-hot" else "index = pro") in rows[0].reasons[0]
    wider = indexed(spark, form, new=4, gold=3, pro=2, basic=1)
    assert column(model.transform(wider)) == column(wider, "label")


def test_a_level_that_only_the_new_indexer_knows_is_unseen(spark):
    model = CARTClassifier(unseenLevels="error", **FULL).fit(indexed(spark, "column", basic=6, pro=4))
    with pytest.raises(Exception, match="a level that training never saw"):
        model.transform(indexed(spark, "column", new=2, pro=1)).collect()


def test_a_one_hot_slot_that_the_new_encoder_dropped_is_refused(spark):
    model = CARTClassifier(**FULL).fit(indexed(spark, "one-hot", pro=6, basic=4))
    with pytest.raises(SparkCartError, match="was 'hot_pro' in training, but is 'hot_basic'"):
        model.transform(indexed(spark, "one-hot", basic=2, pro=1))


def test_other_buckets_are_refused(spark):
    frame = spark.range(10).selectExpr("double(id) AS x", "int(id < 5) AS label")
    first, second = (Bucketizer(splits=[0, cut, 10], inputCol="x", outputCol="b").transform(frame) for cut in (5, 7))
    model = CARTClassifier(featuresCols=["b"], **FULL).fit(first)
    assert column(model.transform(first)) == column(frame, "label")
    with pytest.raises(SparkCartError, match="'b' has other buckets"):
        model.transform(second)


def test_slots_are_found_by_name_in_a_vector_assembled_differently(spark):
    frame = spark.range(30).selectExpr(*(f"rand({i}) AS x{i}" for i in range(5)))
    model = made_model(on_vector(bushy_tree(16)), leafCol="leaf")
    expected = bushy_tree(16).leaves(frame.toPandas()).tolist()
    for order in ("1023", "43210"):
        assert column(model.transform(assembled(frame, [f"x{i}" for i in order])), "leaf") == expected
    for order, words in [("012", "4 values.*has 3"), ("1024", "Slot 3 .* was 'x3'")]:
        with pytest.raises(SparkCartError, match=words):
            model.transform(assembled(frame, [f"x{i}" for i in order]))


@pytest.mark.parametrize(
    ("trained", "scored"),
    [
        ("float({})", "double({})"),
        ("double({})", "float({})"),
        ("double(float({}))", "double({})"),
        ("{}", "float({})"),
    ],
)
def test_levels_match_between_float_and_double(spark, trained, scored):
    def rates(form):
        rate = form.format("cast((id % 3 + 1) / 10 AS decimal(2,1))")
        return spark.range(0, 9, 1, 1).selectExpr(f"{rate} AS rate", "int(id % 3 = 1) AS label")

    model = CARTClassifier(categoricalCols=["rate"], **FULL).fit(rates(trained))
    assert_every_scorer_gives_the_label(model, rates(scored))


@pytest.mark.parametrize("through_pandas", [False, True])
def test_text_that_is_not_utf8_is_an_unseen_level(spark, monkeypatch, through_pandas):
    frame = spark.createDataFrame([("a", 0), ("a", 0), ("café", 1)], "text string, label int")
    model = CARTClassifier(**FULL).fit(frame)
    if through_pandas:
        monkeypatch.delattr(F, "arrow_udf", raising=False)
    latin = spark.sql("SELECT string(bytes) AS text FROM VALUES (X'636166E9'), (X'636166C3A9') AS t(bytes)")
    assert column(model.transform(latin)) == [0, 1]
    assert [reasons[0][:11] for reasons in column(model.explain(latin), "reasons")] == ["text = caf�", "text = café"]
    with pytest.raises(Exception, match=r"SparkCartError: Column 'text' holds b'caf.xe9' .text that is not UTF-8"):
        model.setUnseenLevels("error").transform(latin).collect()


def test_python_workers_score_a_parquet_file_that_holds_vectors(spark, tmp_path):
    frame = spark.range(0, 5, 1, 1).selectExpr(*(f"rand({i}) AS x{i}" for i in range(4)))
    assembled(frame, frame.columns).write.parquet(str(tmp_path / "rows"))
    saved, tree = spark.read.parquet(str(tmp_path / "rows")), bushy_tree(1024)
    expected = tree.predictProbability(pq.read_table(tmp_path / "rows"))[:, 1]
    for model in (made_model(tree), made_model(on_vector(tree))):
        assert [row.probability[1] for row in model.transform(saved).collect()] == expected.tolist()
        rows = model.explain(saved).collect()
        assert [row.baseline + sum(row.contributions.values()) for row in rows] == pytest.approx(expected)
    assert on_vector(tree).predictProbability(pq.read_table(tmp_path / "rows"))[:, 1].tolist() == expected.tolist()


def test_a_label_indexed_again_is_evaluated_by_its_names(spark):
    def labelled(no, yes):
        frame = spark.createDataFrame([(0, "no")] * no + [(1, "yes")] * yes, "x int, churn string")
        return StringIndexer(inputCol="churn", outputCol="label").fit(frame).transform(frame).drop("churn")

    assert CARTClassifier(**FULL).fit(labelled(6, 4)).evaluate(labelled(1, 2)).accuracy == 1
