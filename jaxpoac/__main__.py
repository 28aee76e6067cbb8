import sys

from jaxpoac.cli.main import main

sys.exit(main())
