"""The columns that folders such as `year=2024` give. Left to itself, Spark reads `region=01` as the number 1."""

import re
from dataclasses import replace

from pyspark.sql.types import StringType, StructField

from sparkcart.cli.files import InputFiles
from sparkcart.cli.needs import NeededColumns
from sparkcart.cli.options import ReadOptions

# Values that Spark types without losing any of their spelling: plain numbers, dates and times, and its own null.
_PLAIN = re.compile(r"-?(0|[1-9]\d{0,17})(\.0|\.\d*[1-9])?|\d{4}-\d\d-\d\d( .*)?|__HIVE_DEFAULT_PARTITION__")


def with_partitions(files: InputFiles, needed: NeededColumns, options: ReadOptions) -> InputFiles:
    """Gives each such column Spark's type, or text where that is asked for or a number would change a value."""
    given_types = {name.lower() for name in options.types}

    def is_text(name: str) -> bool:
        if name.lower() in given_types:
            return True
        if feature := needed.trained_as(name):
            return feature.dtype == "string"
        folder = re.compile(f"/{re.escape(name)}=([^/]*)(?=/)", re.IGNORECASE)
        return not all(_PLAIN.fullmatch(value) for file in files.uris for value in folder.findall(file))

    _, *fields = files.reader().schema("_line string").text(files.path).schema
    partitions = [StructField(field.name, StringType()) if is_text(field.name) else field for field in fields]
    return replace(files, partitions=tuple(partitions))
