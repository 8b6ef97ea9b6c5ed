import os
import sys

import pytest
from hypothesis import Phase, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=40, database=None, phases=[Phase.generate]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    session = (
        SparkSession.builder.master("local[2,2]")  # two tries for each task
        .config("spark.driver.memory", "2g")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.sql.shuffle.partitions", "4")
        .config("spark.sql.warehouse.dir", str(tmp_path_factory.mktemp("warehouse")))
        .getOrCreate()
    )
    session.sparkContext.setLogLevel("ERROR")
    yield session
    session.stop()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """After a failed fetch, local mode drops its only block manager for good, and large task results are then lost."""
    items.sort(key=lambda item: "lose_executor" in item.fixturenames)
