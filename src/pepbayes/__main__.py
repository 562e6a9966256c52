"""`python -m pepbayes`."""

import sys

from pepbayes.cli import main

if __name__ == "__main__":
    sys.exit(main())
