"""Every module here is imported, and registers its kernels: lower(op, context) gives a list of launches."""
