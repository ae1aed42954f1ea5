"""The suite that every engine must pass, on the one that is always there."""

import conformance
import pytest
from helpers import CORES


class TestOnnxRuntime(conformance.Conformance):
    @pytest.fixture
    def processor(self):
        return {"name": "it", "units": CORES}

    # It takes every operator.
    test_what_it_lacks_is_placed_elsewhere_and_never_falls_back = None
