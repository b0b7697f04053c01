"""Back ends run the ops of `petapy.ir`. Each is imported only when it is chosen."""
