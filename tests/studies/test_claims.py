import math

import pytest

from trajcode.studies.claims import judged


@pytest.mark.parametrize(
    ("measured", "relation", "bound", "options", "verdict"),
    [
        (1 + 1e-12, "<=", 1, {}, "holds"),
        (1.001, "<=", 1, {}, "fails"),
        (1.49, "<=", 1, {"standard_error": 0.1}, "holds"),
        (1.51, "<=", 1, {"standard_error": 0.1}, "fails"),
        (0.4, ">=", 1, {"standard_error": 0.1}, "fails"),
        (0.9, "==", 1, {}, "fails"),
        (2, "<=", 1, {"premise": False}, "premise not met"),
        (math.nan, "<=", 1, {}, "fails"),
        (1, ">=", math.inf, {}, "fails"),
        (math.inf, "==", math.inf, {}, "shown"),
        (-math.inf, ">=", -math.inf, {}, "shown"),
        (-math.inf, "<=", 1, {}, "shown"),
        (2, ">=", -1, {"within": (0, math.inf)}, "shown"),
        (2, ">=", 1, {"within": (0, math.inf)}, "holds"),
        (0.5, "==", 0.5, {"standard_error": 0.2, "within": (0, 1)}, "shown"),
    ],
)
def test_verdicts(measured, relation, bound, options, verdict):
    assert judged("a claim", measured, relation, bound, **options).verdict == verdict
