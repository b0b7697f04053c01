"""`petapy.SparseCoder`: arrays in, sparse codes out."""
