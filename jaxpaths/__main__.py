"""`python -m jaxpaths` is the command `jaxpaths`."""

import sys

from jaxpaths.cli import main

if __name__ == "__main__":
    sys.exit(main())
