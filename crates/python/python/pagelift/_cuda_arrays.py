"""Other libraries' arrays on a card, as the CUDA array interface describes them."""

import math
from typing import Any


def card_of(array: Any) -> str:
    return f"cuda:{array.__dlpack_device__()[1] if hasattr(array, '__dlpack_device__') else 0}"


def is_contiguous(interface: dict[str, Any]) -> bool:
    shape, width = interface["shape"], int(interface["typestr"][2:])
    packed = [width * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    strides = zip(shape, interface.get("strides") or packed, packed, strict=True)
    return all(size <= 1 or stride == expected for size, stride, expected in strides)
