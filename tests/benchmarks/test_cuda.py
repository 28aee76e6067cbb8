"""Counting a compiled program's operations, on one that was counted by hand."""

from benchmarks.cuda import counts

PROGRAM = """
%turn (p: f32[]) -> f32[] {
  %p = f32[] parameter(0)
  %a = f32[] fusion(%p), calls=%inner, metadata={op_name="jit(f)/jaxpoac.optimiser/add"}
  %b = (f32[], f32[]) all-reduce-start(%a)
  ROOT %c = f32[] all-reduce-done(%b)
}
%short (p: f32[]) -> f32[] {
  ROOT %a = f32[2]{0} copy(%p)
}
%long (p: f32[]) -> f32[] {
  %a = f32[] negate(%p), metadata={op_name="jit(f)/jaxpoac-measuring/neg"}
  ROOT %b = f32[] negate(%a)
}
ENTRY %main (p: f32[]) -> f32[] {
  %a = f32[] while(%p), body=%turn, op_name="jaxpoac.gradients", {"known_trip_count":{"n":"5"}}
  %b = f32[] while(%a), condition=%short, body=%short
  ROOT %c = f32[] conditional(%b), branch_computations={%long, %short}
}
"""


def test_loops_multiply_and_a_branch_counts_its_learning_arm():
    assert counts(PROGRAM) == {
        ("optimiser", "operations"): 5,
        ("gradients", "operations"): 5,
        ("gradients", "collectives"): 5,
        ("other", "operations"): 2,
        ("other", "waits"): 2,
    }
