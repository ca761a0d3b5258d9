"""The `requested_schema` of Arrow's PyCapsule interface, for data that stays on its device."""

import pyarrow as pa


class _Capsule:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __arrow_c_schema__(self) -> object:
        return self._capsule


def requested_field(requested_schema: object) -> pa.Field:
    """That of a table has a struct of its columns as its type."""
    return pa.field(_Capsule(requested_schema))


def refuse_other_type(requested: pa.DataType, own: pa.DataType) -> None:
    """No kernel casts, so a request can be met only by the type that the data has."""
    if not _is_met(requested, own):
        raise NotImplementedError(
            f"the requested schema is {requested}, but the data on the device is {own}; choose "
            "its types when reading, as with strings= and large_lists=, or cast it on the host"
        )


def _is_met(requested: pa.DataType, own: pa.DataType) -> bool:
    """A request may allow nulls in a column that has none."""
    if not pa.types.is_struct(requested) or not pa.types.is_struct(own):
        return bool(requested == own)
    return len(requested) == len(own) and all(
        asked.name == field.name and asked.type == field.type and asked.nullable >= field.nullable
        for asked, field in zip(requested, own, strict=True)
    )
