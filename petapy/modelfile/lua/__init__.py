"""Runs a Lua script, and finds the model that it makes."""
