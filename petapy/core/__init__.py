"""What layers, connections and probes are made of: parameters, schedules, state and outputs."""
