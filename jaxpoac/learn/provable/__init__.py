"""The paper's learners: PROVABLE and DISPROVABLE (Uehara et al.), and the baseline UCBVI.

Algorithm 1 is `finite/grid.py`, run by `learn/loop.py`. Each round plays the policy of the most
optimistic pair of policy and critic, with a *probe* (`probes/`) at one step, and then rules out the
pairs whose *loss* (`losses/`) is too far from zero. Algorithms 2 and 3 change those two parts.

The other searches take the same optimum over a class that is too large to list: `finite/chain.py`
over products of per-step classes, and `tabular/`, `features/` and `quadratic/` over every critic of
that form. `public.py` has the functions that users call, and `builder.py` picks the search.
"""
