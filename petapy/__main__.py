import sys

from petapy.cli.main import main

sys.exit(main())
