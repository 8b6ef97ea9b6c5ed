"""Finding a DataFrame's column by its name, as Spark would."""

from pyspark.sql import DataFrame
from pyspark.sql.types import StructField

from sparkcart.names import LetterCase, Names


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def letter_case(df: DataFrame) -> LetterCase:
    is_sensitive = str(df.sparkSession.conf.get("spark.sql.caseSensitive")).lower() == "true"
    return LetterCase.MATTERS if is_sensitive else LetterCase.IGNORED


def column_names(df: DataFrame) -> Names:
    return Names(df.columns, letter_case(df))


def resolve(df: DataFrame, name: str, role: str) -> StructField:
    return df.schema.fields[column_names(df).position(name, role)]
