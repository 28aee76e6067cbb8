"""Predictive state representations."""

from jaxpoac.exact.families.base import Diagnosis
from jaxpoac.exact.families.discrete import DiscreteFamily
from jaxpoac.exact.predictive import core_tests
from jaxpoac.models.psr import PSR


class PSRFamily(DiscreteFamily[PSR]):
    def as_psr(self) -> PSR:
        return self.model

    def diagnose(self) -> Diagnosis:
        tests, future, _ = core_tests(self.model)
        words = ["".join(f" {'oa'[i % 2]}{item}" for i, item in enumerate(test)) for test in tests]
        rows = [
            ("Dimension", f"{len(tests)}; there is no latent state"),
            ("Core tests", ",".join(words).strip()),
            ("Use", f"`future={future}`, which covers every core test"),
        ]
        facts = {"dimension": len(tests), "core_tests": tests, "suggested_future": future}
        return Diagnosis(facts, {"Diagnostics": rows})
