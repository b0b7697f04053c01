"""Who owns what, and the exchanges between ranks. A single process is a team of one, and needs no MPI."""
