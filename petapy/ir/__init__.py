"""The language between the model and the back ends: fields, expressions and a few ops.

The model describes a step as a list of ops on views of fields. A back end owns the memory and runs the list.
"""
