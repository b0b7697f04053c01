import sys

from petapy.cli.main import program

sys.exit(program())
