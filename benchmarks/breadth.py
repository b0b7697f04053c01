"""Look for slow corners: time every family of keywords beside PetaVision, and every interface beside plain NumPy.

    python benchmarks/breadth.py --petavision BINARY

Further arguments go to breadth_keywords.py. Each half also runs by itself. It exits 1 if either misses a goal.
"""

import sys

import breadth_interfaces
import breadth_keywords

if __name__ == "__main__":
    keywords = breadth_keywords.main(sys.argv[1:], breadth_interfaces.HEADING)
    sys.exit(breadth_interfaces.main([], heading="") or keywords)
