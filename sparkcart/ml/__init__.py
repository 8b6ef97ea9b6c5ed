"""The pyspark.ml face: params, estimators and models."""
