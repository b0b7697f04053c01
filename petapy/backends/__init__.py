"""Back ends run the ops of `petapy.program`. Each is imported only when it is chosen."""
