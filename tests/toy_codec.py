"""A whole codec in one module: a column that counts up in equal steps is two numbers."""

import numpy as np

from trajcode.codecs.seam import Offer


def offer(request):
    for name, column in request.columns(request.free).items():
        if name == "ramp" and len(set(np.diff(column))) == 1:
            return Offer("toy", (name,), lambda rows, _, c=column: c[rows][:2].tobytes())
    return None


def decode(stored, out):
    [(spec, _, _)] = stored.schema
    first, second = np.frombuffer(stored.payload, spec.dtype)
    return {spec.name: first + (second - first) * np.arange(stored.rows)}
