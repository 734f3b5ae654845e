"""Makes ``python -m nearkin`` the same as ``nearkin``."""

import sys

from nearkin.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
