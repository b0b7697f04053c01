"""The petapy command. Each command is one module, and only this package prints."""
