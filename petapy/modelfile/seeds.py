"""Where a run's seed comes from, if its model gives none or is overruled."""

import os

from petapy.errors import Location

# PetaVision refuses smaller seeds.
LEAST_SEED = 10_000_000
# These stand as the location of such a seed.
BY_CHANCE, SEED_FLAG = Location("a new seed"), Location("-s")


def fresh_seed() -> int:
    """From the system's entropy, and one that PetaVision would take too."""
    return LEAST_SEED + int.from_bytes(os.urandom(8)) % (2**32 - LEAST_SEED)
