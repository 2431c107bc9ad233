import subprocess
import sys

CYCLE_IS_COLLECTED = """
import gc, weakref
from medsweep.garbage import without_collections

class Node: ...

gc.freeze()  # Python 3.12 starts with some objects frozen
with without_collections():
    node = Node()
    node.itself, is_paused = node, not gc.isenabled()
alive = weakref.ref(node)
del node
gc.collect()
print(is_paused, gc.isenabled(), alive() is None)
"""


def test_the_callers_objects_are_still_collected_afterwards():
    assert subprocess.check_output([sys.executable, "-c", CYCLE_IS_COLLECTED], text=True).split() == ["True"] * 3
