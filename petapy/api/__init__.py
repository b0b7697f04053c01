"""What Python programs use. Its public names are those of `petapy` itself."""
