"""petapy: a fast neural simulator that runs PetaVision's models."""
