"""Model files: their readers and writers, and the overrides and sweeps that apply to them."""
