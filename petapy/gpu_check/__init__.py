"""What `petapy gpu-check` runs: kernels and models on a GPU, compared with the CPU."""
