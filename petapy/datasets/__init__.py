"""All that a run is shown: where items come from, their order, their framing, and reading them ahead."""
