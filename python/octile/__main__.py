"""`python -m octile` is the command."""

import sys

from octile_launcher import main

sys.exit(main())
