"""Torpid mixing on the thesis's trees D_n, and the cut that causes it.

The thesis bounds the conductance by the cut around one heavy path. The real bottleneck is
orientation: to turn around, a path must shrink to one vertex.
"""

import jaxpaths as jp
from jaxpaths import exact

columns = "one heavy path", "one direction", "best cut found", "gap / 2", "mixing time"
print(" n  states" + "".join(f"{name:>16}" for name in columns))
for n in range(2, 9):
    paths = jp.Paths(jp.graphs.torpid_tree(n), weight="weight")
    finite = exact.transition_matrix(jp.chains.end_moves(paths))
    rising = [path for path in finite.states if len(path) > 1 and path[0] < path[1]]
    values = (
        exact.cut_conductance(finite, [tuple(range(2, n + 3))]),
        exact.cut_conductance(finite, rising),
        exact.conductance(finite).upper,
        exact.spectral_gap(finite) / 2,
        exact.mixing_time(finite),
    )
    print(f"{n:>2}{finite.num_states:>8}" + "".join(f"{value:>16.6g}" for value in values))
print("The three cuts bound the conductance from above, and gap / 2 bounds it from below.")
