"""Checkpoints: PetaVision's folder of PVP and small files, written atomically, with a manifest."""
