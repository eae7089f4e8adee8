import os
import sys

from ._binary import binary, environment

os.execve(binary(), ["staleproof", *sys.argv[1:]], environment())
