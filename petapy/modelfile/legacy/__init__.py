"""Translates the names that PetaVision has retired, so that nothing after the parser meets one."""
