"""Following a scored table's MLlib metadata where it differs from training's, as after an indexer is fitted again."""

import re
from dataclasses import replace
from typing import Any

from pyspark.sql.types import StructField

from sparkcart.errors import SparkCartError
from sparkcart.names import Names
from sparkcart.spark.schema.features import Attribute, declared_size, numbered_name, qualified_name, slot_attributes
from sparkcart.tree.schema import Feature, Target

_NUMBERED = re.compile(r".*_\d+")  # as an assembler names the slots of a nameless vector
_FIX = "Score with the stages that were fitted for training, and assemble the same columns."


def with_present_indexes(feature: Feature, attribute: Attribute) -> Feature:
    """The feature, with each named level under the index that the scored column gives that name."""
    if not (feature.level_names and attribute.get("vals")):
        return feature
    levels = _present_indexes(feature.name, feature.level_names, attribute)
    moved: dict[Any, float] = dict(zip(feature.levels, levels))
    if levels != feature.levels and any(code in levels and code not in moved for code in feature.missing_values):
        raise SparkCartError(
            f"Column {feature.name!r} has a level under an index that meant missing in training. {_FIX}"
        )
    return replace(
        feature, levels=levels, missing_values=tuple(moved.get(code, code) for code in feature.missing_values)
    )


def with_present_classes(target: Target, attribute: Attribute) -> Target:
    """As `with_present_indexes`, for the label."""
    if not (target.class_names and attribute.get("vals")):
        return target
    return replace(target, classes=_present_indexes(target.name, target.class_names, attribute))


def _present_indexes(column: str, names: tuple[str, ...], attribute: Attribute) -> tuple[float, ...]:
    indexes = {name: float(index) for index, name in enumerate(attribute["vals"])}
    if attribute.get("ord") and not indexes.keys() <= set(names):
        raise SparkCartError(f"Column {column!r} has other buckets than it had in training. {_FIX}")
    # A level that the column cannot hold keeps its position, under a negative index that no row has.
    return tuple(indexes.get(name, -1.0 - position) for position, name in enumerate(names))


def with_present_slots(features: list[Feature], trained: list[Feature], vector: StructField) -> list[Feature]:
    """`features`, each at the slot of `vector` that bears its name. `trained` are all the vector's slots in training.

    A slot that no name identifies stays in its place, unless the metadata shows that something else is there now.
    """
    attributes = slot_attributes(vector)
    named_slots = _slots_by_name(trained, attributes)
    trained_size = features[0].vector_size
    size = declared_size(vector) or trained_size
    is_resized = trained_size not in (None, size)
    is_reordered = any(named_slots.get(feature.name, feature.slot) != feature.slot for feature in trained)

    located = []
    for feature in features:
        if is_resized and (feature.name not in named_slots or _NUMBERED.fullmatch(feature.name)):
            raise SparkCartError(
                f"Column {vector.name!r} had vectors of {trained_size} values in training, but has {size}, and no "
                f"slot is sure to be {feature.name!r}. {_FIX}"
            )
        slot = named_slots.get(feature.name, feature.slot or 0)
        attribute = attributes.get(slot, {})
        had_name = feature.name != numbered_name(feature.vector, feature.slot)
        is_other_level = had_name and attribute.get("type") == "binary" and "name" in attribute
        if feature.name not in named_slots and (is_reordered or is_other_level):
            raise SparkCartError(
                f"Slot {slot} of column {vector.name!r} was {feature.name!r} in training, "
                f"but is {attribute.get('name')!r} here. {_FIX}"
            )
        located.append(with_present_indexes(replace(feature, slot=slot, vector_size=size), attribute))
    return located


def _slots_by_name(trained: list[Feature], attributes: dict[int, Attribute]) -> dict[str, int]:
    """The slot of each feature that a name in the metadata identifies."""
    names = {slot: attribute["name"] for slot, attribute in attributes.items() if "name" in attribute}
    slots, index = list(names), Names(names.values())
    named_slots = {}
    for feature in trained:
        own_slot = feature.slot or 0
        own_name = names.get(own_slot)
        if own_name and feature.name in (own_name, qualified_name(own_name, feature.vector, own_slot)):
            named_slots[feature.name] = own_slot
        elif len(matches := index.matches(feature.name)) == 1:
            slot = slots[matches[0]]
            # A one-hot slot is named for a level, and levels that differ in case are different levels.
            if names[slot] == feature.name or attributes[slot]["type"] != "binary":
                named_slots[feature.name] = slot
    return named_slots
