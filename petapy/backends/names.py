"""What a user can choose. It imports nothing, so that `petapy --help` is quick."""

BACKENDS = ("auto", "cpu", "numpy", "cuda", "cuda-emulated")
PRECISIONS = ("float32", "tf32")
