import runpy
import sys
from pathlib import Path

here = Path(__file__).parent
sys.path.append(str(here / "Inputs"))
cli = runpy.run_path(str(here.parent / "cli" / "conftest.py"))["cli"]
