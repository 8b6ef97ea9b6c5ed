"""Fits, scores, evaluates, explains, saves and loads in one kind of deployment. make/environments.mk runs it."""

import argparse
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

import sparkcart
from sparkcart import CARTClassificationModel, CARTClassifier, CARTRegressor, SparkCartError
from sparkcart.cli import app as jobs
from sparkcart.spark.passes.spark_table import SparkTable

ROWS = 4000
SPARK_HOME = Path(pyspark.__file__).parent
QUIET = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.sql.shuffle.partitions": "2"}


def customers():
    random = np.random.default_rng(0)
    age, plan = random.normal(45, 12, ROWS), random.choice(["basic", "plus", "pro"], ROWS)
    account, moment = 2**53 + random.integers(4, size=ROWS), 1_616_893_200 * 10**6 + random.integers(-9, 9, ROWS)
    risk = (age < 40) * 0.3 + (plan == "basic") * 0.25 + (account > 2**53) * 0.2 + (moment % 10**6 < 9) * 0.2
    return pa.table(
        {
            "id": np.arange(ROWS),
            "age": pa.array(age, mask=random.random(ROWS) < 0.05),
            "plan": plan,
            "account": pa.array(account, mask=random.random(ROWS) < 0.05),
            "moment": pa.array(moment, pa.timestamp("us", "UTC"), mask=random.random(ROWS) < 0.05),
            "visits": random.integers(20, size=ROWS),
            "churn": np.where(random.random(ROWS) < risk, "yes", "no"),
        }
    )


def check_scores(model, frame, table):
    rows = model.copy({model.leafCol: "leaf"}).transform(frame).select("id", "leaf", "prediction", "probability")
    rows, leaves = sorted(rows.collect()), model.tree.leaves(table)
    assert [row.leaf for row in rows] == leaves.tolist()
    assert [row.prediction for row in rows] == model.tree.predictions[leaves].tolist()
    np.testing.assert_array_equal([row.probability.toArray() for row in rows], model.tree.value[leaves])


def run(spark, folder, **settings):
    table = customers()
    folder.mkdir()
    pq.write_to_dataset(table, folder / "rows", max_rows_per_file=ROWS // 2, row_group_size=ROWS // 2)
    frame = spark.read.parquet(str(folder / "rows"))
    estimator = CARTClassifier(labelCol="churn", excludeCols=["id"], maxDepth=4, pruning="none", **settings)

    model = estimator.fit(frame)
    distributed = estimator.fit(frame, {estimator.maxMemoryInMB: 0.1})
    assert model.numNodes > 15 and model.nodes().rule.tolist() == distributed.nodes().rule.tolist()
    passes = [sum(phase.passes for phase in one.summary.phases) for one in (model, distributed)]
    assert passes[1] > passes[0], passes
    say("fitted")

    # A CASE, steps through tables, and Python workers.
    bushy = estimator.copy().setParams(maxDepth=12, excludeCols=["id", "account"]).fit(frame)
    for scorer in (model, bushy, model.copy().setUnseenLevels("error")):
        check_scores(scorer, frame, table)
    right = model.tree.predict(table) == table["churn"].to_numpy()
    np.testing.assert_allclose(model.evaluate(frame)["accuracy"], right.mean())
    for row in model.explain(model.transform(frame.where("id < 20"))).collect():
        np.testing.assert_allclose(row.baseline + sum(row.contributions.values()), row.probability[1])
    say("scored, evaluated and explained")

    path = str(folder / "model")
    bushy.save(path)
    refused(lambda: model.save(path), "already exists")
    model.write().overwrite().save(path)
    assert CARTClassificationModel.load(path).toJSON() == model.toJSON()
    say("saved and loaded")
    return frame


def run_pipeline(frame, folder, through_mlflow, **settings):
    assembler = VectorAssembler(inputCols=["id", "visits"], outputCol="features")
    pipeline = Pipeline(stages=[assembler, CARTRegressor(labelCol="visits", numFolds=3, **settings)]).fit(frame)
    path = str(folder / "pipeline")
    if through_mlflow:
        import mlflow.pyfunc
        import mlflow.spark

        mlflow.spark.save_model(pipeline, path, pip_requirements=["pyspark"], dfs_tmpdir=str(folder / "mlflow"))
        loaded = mlflow.spark.load_model(path, dfs_tmpdir=str(folder / "mlflow"))
        served = mlflow.pyfunc.load_model(path).predict(customers().select(["id", "visits"]).to_pandas()[:5])
        np.testing.assert_allclose(served, customers()["visits"][:5], atol=1e-9)
    else:
        pipeline.save(path)
        loaded = PipelineModel.load(path)
    assert loaded.transform(frame).where("abs(prediction - visits) < 1e-9").count() == ROWS
    say("a pipeline came back" + " through MLflow" * through_mlflow)


def lose_an_executor(spark, frame):
    """Stops one executor after the table is read, with the blocks that it holds."""
    estimator = CARTClassifier(labelCol="churn", excludeCols=["id"], maxDepth=4, pruning="none")
    run_pass, pending = SparkTable.run, ["0"]

    def after_a_loss(table, *arguments):
        while pending:
            assert spark.sparkContext._jsc.sc().killAndReplaceExecutor(pending.pop())
        return run_pass(table, *arguments)

    with patch.object(SparkTable, "run", after_a_loss):
        model = estimator.fit(frame, {estimator.maxMemoryInMB: 0.1})
    assert not pending and model.toJSON() == estimator.fit(frame).toJSON()
    say("lost an executor and gave the same tree")


def disturb_two_hosts(spark):
    """Tasks that land on the wrong host, and executors that are busy, removed or killed, all give the same tree."""
    context, inputs = spark.sparkContext, [f"xxhash64(id, {i}) / 9e18 AS x{i}" for i in range(6)]
    frame = spark.range(0, 300_000, 1, 4).selectExpr(*inputs).selectExpr("*", "x0 + x1 * x2 + x5 > 0 AS label")
    frame = frame.drop("x5").repartition(4, "x3")  # so that a partition's rows come in any order
    estimator = CARTClassifier(maxDepth=14, pruning="holdout", maxMemoryInMB=16)
    expected = estimator.fit(frame, {estimator.maxMemoryInMB: 512}).toJSON()

    def fit_despite(action, phase):
        run_pass, pending = SparkTable.run, [action]

        def disturbed(table, requests):
            if pending and requests[0].phase == phase:
                pending.pop()(table)
            return run_pass(table, requests)

        with patch.object(SparkTable, "run", disturbed):
            assert estimator.fit(frame).toJSON() == expected and not pending

    def blocks_in_sight(paths):
        time.sleep(0.5)
        return sum(map(os.path.exists, paths))

    def look(table):
        paths = [row.path for row in table.store.frame.collect() if row.path]
        seen = context.parallelize([paths] * 2, 2).map(blocks_in_sight).collect()
        assert sum(seen) == len(paths) and all(seen) and not blocks_in_sight(paths), (seen, paths)
        written.extend(paths)

    def hold(_):
        context.setJobGroup("hold", "holds one executor", interruptOnCancel=True)
        with suppress(Exception):
            context.parallelize([0], 1).foreach(lambda _: time.sleep(600))

    def start_holding(table):
        written.extend(row.path for row in table.store.frame.collect() if row.path)
        threading.Thread(target=hold, args=[table], daemon=True).start()
        time.sleep(1)

    def kill_own_executor(_):
        if pyspark.TaskContext.get().attemptNumber() == 0:  # a task's parent is PySpark's daemon
            os.kill(int(Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]), signal.SIGKILL)

    def kill_soon(_):
        threading.Timer(0.2, lambda: context.parallelize([0], 1).foreach(kill_own_executor)).start()

    def remove_executor(_):
        assert context._jsc.sc().killAndReplaceExecutor(context._jsc.sc().getExecutorIds().head())

    written = []
    fit_despite(look, "refine")
    say("each host saw only its own blocks")
    fit_despite(start_holding, "refine")
    context.cancelJobGroup("hold")
    deadline = time.monotonic() + 90
    while any(context.parallelize([written] * 2, 2).map(blocks_in_sight).collect()):
        assert time.monotonic() < deadline, "blocks were left on the executor that was busy"
    say("another job held an executor, whose blocks were removed once it was free")
    fit_despite(kill_soon, "grow subtrees")
    fit_despite(remove_executor, "count")
    say("executors were killed and removed")


def run_jobs(spark, folder):
    rows, model, scores = (str(folder / name) for name in ("rows.csv", "job-model", "scores"))
    customers().drop_columns("moment").to_pandas().to_csv(rows, index=False, sep=";")
    for job in (["train", "--label", "churn"], ["score", "--output", scores]):
        try:
            jobs.main([*job, "--input", rows, "--model", model])
        except SystemExit as ending:
            assert not ending.code, job
    assert spark.read.parquet(scores).where("prediction = churn").count() > 0.6 * ROWS
    say("ran the jobs on a CSV file")


def fill_the_sockets(spark, folder):
    """Thirty fits whose tasks each read and write far more than a socket buffers."""
    frame = spark.range(0, 600_000, 1, 2).selectExpr(*(f"rand({i}) as x{i}" for i in range(16)))
    frame = frame.selectExpr("*", "x0 + x1 * x2 as label")
    estimator = CARTRegressor(maxDepth=4, pruning="none", maxMemoryInMB=100, stagingDir=str(folder / "staging"))
    assert len({tuple(estimator.fit(frame).tree.thresholds) for _ in range(30)}) == 1
    say("thirty fits finished")


def refused(act, words):
    try:
        act()
    except SparkCartError as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"not refused: {words}")


def say(text, start=time.monotonic()):  # noqa: B008
    print(f"{time.monotonic() - start:4.0f} s  {text}", flush=True)


def local_session(stack):
    spark = SparkSession.builder.master("local[2]").config(map=QUIET).getOrCreate()
    stack.callback(spark.stop)
    return spark


def cluster_session(stack, pex):
    os.environ["PYSPARK_PYTHON"] = f"./{pex.name}"
    shipping = {
        "spark.files": str(pex),
        "spark.executorEnv.PEX_ROOT": str(Path("pex").resolve()),
        # File permissions do not bind root, so numba is left only one place to try, where nobody can write.
        "spark.executorEnv.NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "spark.executorEnv.NUMBA_CACHE_DIR": "/dev/null/numba",
    }
    spark = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=QUIET | shipping).getOrCreate()
    stack.callback(shutil.rmtree, SPARK_HOME / "work" / spark.sparkContext.applicationId, ignore_errors=True)
    stack.callback(spark.stop)

    def describe(batches):
        from sparkcart.tree import routing

        list(batches)
        yield pa.RecordBatch.from_pydict(
            {"file": [routing.__file__], "cache": [type(routing._descend._cache).__name__]}
        )

    for row in spark.range(2).mapInArrow(describe, "file string, cache string").collect():
        assert row.file.startswith(shipping["spark.executorEnv.PEX_ROOT"]) and row.cache == "NullCache", row
    return spark


def two_host_session(stack):
    """A standalone cluster on loopback. Each worker mounts a scratch folder of its own at the same path."""
    daemon, scratch = [SPARK_HOME / "bin/spark-class"], Path("scratch").resolve()
    master = f"spark://127.0.0.1:{free_port()}"
    os.environ.update(SPARK_SCALA_VERSION="2.13", SPARK_MASTER_OPTS="-Dspark.master.rest.enabled=false")
    options = ["--host", "127.0.0.1", "--port", master.rpartition(":")[2], "--webui-port", "0"]
    start(stack, [*daemon, "org.apache.spark.deploy.master.Master", *options], "master.log", "I have been elected")
    for host in ("127.0.0.2", "127.0.0.3"):
        for folder in (scratch, Path(host)):
            folder.mkdir(exist_ok=True)
        mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind "$0" scratch && exec "$@"', host]
        options = [master, "--cores", "1", "--memory", "1g", "--webui-port", "0", "--work-dir", scratch / "work"]
        place = {"SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host, "SPARK_LOCAL_DIRS": str(scratch)}
        worker = [*mounted, *daemon, "org.apache.spark.deploy.worker.Worker", *options]
        start(stack, worker, f"{host}.log", "Successfully registered", env=os.environ | place)
    impatient = {"spark.locality.wait": "500ms", "spark.speculation": "true", "spark.speculation.quantile": "0.5"}
    waiting = {"spark.cores.max": "2", "spark.scheduler.minRegisteredResourcesRatio": "1"}
    spark = SparkSession.builder.master(master).config(map=QUIET | impatient | waiting).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    stack.callback(spark.stop)
    return spark


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def start(stack, command, log_name, ready_text, **options):
    """Runs a server until the stack closes."""
    log = stack.enter_context(Path(log_name).open("w"))  # noqa: SIM115
    server = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, **options))
    stack.callback(server.terminate)
    while ready_text not in Path(log_name).read_text():
        assert server.poll() is None, Path(log_name).read_text()
        time.sleep(0.5)


def connect_session(stack):
    """The server is a process of its own, so this one has no JVM to fall back on."""
    port = free_port()
    options = QUIET | {"spark.connect.grpc.binding.address": "127.0.0.1", "spark.connect.grpc.binding.port": port}
    command = [SPARK_HOME / "bin/spark-submit", "--master", "local[2]"]
    command += [word for key, value in options.items() for word in ("--conf", f"{key}={value}")]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    start(stack, command, "server.log", "Spark Connect server started")
    spark = SparkSession.builder.remote(f"sc://127.0.0.1:{port}").getOrCreate()
    stack.callback(spark.stop)
    return spark


def refuse_caching(spark):
    def refuse(*_, **__):
        raise RuntimeError("PERSIST TABLE is not supported on this host")

    for method in ("persist", "cache", "localCheckpoint"):
        setattr(type(spark.range(1)), method, refuse)
    refused(lambda: CARTRegressor().fit(spark.range(9).selectExpr("id", "id AS label")), "stagingDir")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pex", type=lambda path: Path(path).resolve(), help="run on local-cluster, shipping this")
    parser.add_argument("--connect", action="store_true", help="run against a Connect server on loopback")
    parser.add_argument("--no-persist", action="store_true", help="refuse caching, and fit through stagingDir")
    parser.add_argument("--hosts", action="store_true", help="only disturb a cluster whose workers share no disk")
    parser.add_argument("--ansi", choices=["true", "false"])
    parser.add_argument("--installed", action="store_true", help="require an installed copy, not the checkout")
    parser.add_argument("--mlflow", action="store_true", help="save the pipeline through MLflow")
    parser.add_argument("--sockets", action="store_true", help="only repeat a fit that fills the socket buffers")
    options = parser.parse_args()
    assert not options.installed or Path(sparkcart.__file__).is_relative_to(sys.prefix), sparkcart.__file__
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", SPARK_HOME=str(SPARK_HOME))
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.chdir(folder)
        if options.hosts:
            return disturb_two_hosts(two_host_session(stack))
        if options.pex:
            spark = cluster_session(stack, options.pex)
        else:
            spark = connect_session(stack) if options.connect else local_session(stack)
        spark.conf.set("spark.sql.session.timeZone", "Europe/London")  # its clocks change among the table's moments
        if options.ansi:
            spark.conf.set("spark.sql.ansi.enabled", options.ansi)
        settings = {"stagingDir": str(folder / "staging")} if options.no_persist else {}
        if options.no_persist:
            refuse_caching(spark)
        say(f"Spark {spark.version}, ANSI {spark.conf.get('spark.sql.ansi.enabled')}, {sparkcart.__file__}")
        if options.sockets:
            return fill_the_sockets(spark, folder)
        frame = run(spark, folder / "run", **settings)
        run_pipeline(frame, folder, options.mlflow, **settings)
        if options.pex:
            lose_an_executor(spark, frame)
        elif not options.no_persist:
            run_jobs(spark, folder)
        left = sum(file.stat().st_size for file in folder.glob("staging/**/*") if file.is_file())
        assert left < 10_000, f"{left} bytes were left in stagingDir"
    say("passed")


if __name__ == "__main__":
    main()
